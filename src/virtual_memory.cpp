#include "streampool/virtual_memory.hpp"

#include <bit>

#include "src/errors.hpp"
#include "src/virtual_memory_state.hpp"

namespace streampool {

VirtualMemoryInfo virtual_memory_info(const Device& device) {
  return detail::translate_errors([&]() -> VirtualMemoryInfo {
    engine::PageProvider* const pages =
        detail::Access::state(device)->memory_home().engine().pages();
    if (pages == nullptr) return {};
    return {.supported = true,
            .minimum_granularity = pages->granularity(),
            .recommended_granularity = pages->recommended_granularity(),
            .maps_parts = pages->maps_parts()};
  });
}

AddressRange::AddressRange(const Device& device, std::size_t size, void* hint)
    : state_(detail::translate_errors([&] {
        return detail::make_state<detail::AddressRangeState>(detail::Access::state(device), size,
                                                             std::bit_cast<engine::Address>(hint));
      })) {}

Device AddressRange::device() const { return detail::Access::handle<Device>(state_->device()); }

void* AddressRange::start() const noexcept {
  return std::bit_cast<void*>(state_->extent().address);
}

std::size_t AddressRange::size() const noexcept { return state_->extent().size; }

PhysicalMemory::PhysicalMemory(const Device& device, std::size_t size)
    : state_(detail::translate_errors([&] {
        return detail::make_state<detail::PhysicalMemoryState>(detail::Access::state(device), size);
      })) {}

Device PhysicalMemory::device() const { return detail::Access::handle<Device>(state_->device()); }

std::size_t PhysicalMemory::size() const noexcept { return state_->size(); }

}  // namespace streampool
