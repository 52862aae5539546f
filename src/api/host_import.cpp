#include "streampool/host_import.hpp"

#include <utility>

#include "src/api/allocation.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::translate_errors;

void check_is_on_host(engine::Address address) {
  const auto region = detail::PoolManager::instance().owner_of(address);
  if (region == nullptr) return;
  const auto [kind, owner] = region->home_of(address);
  if (kind == MemoryKind::device && owner != nullptr && !owner->traits().is_host_memory) {
    detail::reject_argument("wrong kind: {:#x} is device memory, which cannot be imported",
                            address);
  }
}

void release(const Device& device, const void* memory, std::optional<std::size_t> size) {
  if (Access::state(device)->is_inherited()) return;
  const auto start = reinterpret_cast<engine::Address>(memory);
  if (!translate_errors(
          [&] { return Access::state(device)->family().imports().remove(start, size); })) {
    detail::throw_error(ErrorCode::invalid_pointer, "unmatched release: no import starts at {:#x}",
                        start);
  }
}

}  // namespace

void import_host_memory(const Device& device, const void* memory, std::size_t size) {
  const engine::Extent range = detail::checked_extent("the memory", memory, size);
  if (size == 0) detail::reject_argument("the size to import is 0");
  check_is_on_host(range.address);
  detail::DeviceState& state = *Access::state(device);
  translate_errors([&] {
    engine::ImportProvider* const provider = state.backend().imports();
    if (provider == nullptr) {
      detail::reject_unsupported("the driver of {} cannot import host memory", state.label());
    }
    state.family().imports().add(*provider, range);
  });
}

void release_host_import(const Device& device, const void* memory) {
  release(device, memory, std::nullopt);
}

HostImport::HostImport(const Device& device, const void* memory, std::size_t size)
    : device_(device), memory_(memory), size_(size) {
  import_host_memory(device, memory, size);
}

HostImport::HostImport(HostImport&& other) noexcept { *this = std::move(other); }

HostImport& HostImport::operator=(HostImport&& other) noexcept {
  if (this != &other) {
    reset();
    device_ = std::exchange(other.device_, std::nullopt);
    memory_ = other.memory_;
    size_ = other.size_;
  }
  return *this;
}

HostImport::~HostImport() { reset(); }

void HostImport::reset() noexcept {
  if (!device_) return;
  detail::logging_failure("releasing an import", [&] { release(*device_, memory_, size_); });
  device_.reset();
}

}  // namespace streampool
