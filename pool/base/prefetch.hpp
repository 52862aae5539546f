#pragma once

#include <cstdint>

namespace streampool::engine {

/// Starts to bring a record that another core may have written last. Any pointer will do.
template <typename Record>
void prefetch_to_write(const Record* record) noexcept {
  const auto prefetch = [](const void* line) {
#if defined(__x86_64__)
    // The builtin would ask only to read, unless the whole build were for newer processors.
    asm("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
  };
  prefetch(record);
  if constexpr (alignof(Record) < sizeof(Record)) {
    prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(record) +
                                           sizeof(Record) - 1));
  }
}

}  // namespace streampool::engine
