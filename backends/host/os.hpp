// The system calls that the host's memory providers share.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/host/types.hpp"

namespace streampool::host {

std::size_t system_page_size();

/// Anonymous memory, or with PROT_NONE addresses alone. Empty when refused. `size` is a multiple of
/// the page size, `alignment` is a power of two, and `hint` is the preferred address, or 0.
std::optional<Address> map_anonymous(std::size_t size, std::size_t alignment, int protection,
                                     Address hint);
void unmap_addresses(Extent extent);

/// Growing a file past the limit raises SIGXFSZ.
bool is_within_file_size_limit(std::size_t size);

/// Throws kDriver, naming the call and errno's meaning.
[[noreturn]] void fail_with_errno(const char* call);

inline void* to_pointer(Address address) { return reinterpret_cast<void*>(address); }

}  // namespace streampool::host
