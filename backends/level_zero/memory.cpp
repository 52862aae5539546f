#include "backends/level_zero/memory.hpp"

#include <fmt/format.h>

#include "pool/failure.hpp"
#include "pool/undo.hpp"

namespace streampool::level_zero {
namespace {

using engine::Address;
using engine::Failure;
using engine::MemoryKind;

constexpr ze_relaxed_allocation_limits_exp_desc_t kAnySize{
    .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};

}  // namespace

// Shared memory counts against the device: one without page faults holds all of it while it works.
Memory::Memory(Context& context, const Device& device, MemoryKind kind)
    : context_(context),
      device_(device),
      kind_(kind),
      ledger_(engine::is_host(kind) ? Ledger::of_host() : device.ledger) {}

void* Memory::ask_driver(std::size_t size) {
  const bool relaxes = device_.driver.relaxes_allocation_limits();
  if (size > device_.allocation_cap && !relaxes) {
    throw Failure(Failure::Cause::kUnsupported,
                  fmt::format("{} bytes are over the cap of {} on one allocation "
                              "(maxMemAllocSize), and the driver lacks {}",
                              size, device_.allocation_cap, ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME));
  }
  const void* const limits = relaxes && size >= device_.allocation_cap ? &kAnySize : nullptr;
  ze_device_mem_alloc_desc_t on_device{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
                                       .pNext = limits};
  ze_host_mem_alloc_desc_t on_host{.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  if (kind_ == MemoryKind::kWriteCombined) {
    on_host.flags = ZE_HOST_MEM_ALLOC_FLAG_BIAS_WRITE_COMBINED;
  }
  // Level Zero has no read-only flag. What kernels never write is at least worth caching.
  if (kind_ == MemoryKind::kReadOnlyShared) on_device.flags = ZE_DEVICE_MEM_ALLOC_FLAG_BIAS_CACHED;

  constexpr std::size_t kAlignment = engine::kMinAlignment;
  ze_context_handle_t context = context_.handle();
  void* memory = nullptr;
  bool fits = false;
  if (kind_ == MemoryKind::kDevice) {
    fits = ze().allocate_device.if_room(context, &on_device, size, kAlignment, device_.handle,
                                        &memory);
  } else if (engine::is_host(kind_)) {
    on_host.pNext = limits;
    fits = ze().allocate_host.if_room(context, &on_host, size, kAlignment, &memory);
  } else {
    fits = ze().allocate_shared.if_room(context, &on_device, &on_host, size, kAlignment,
                                        device_.handle, &memory);
  }
  return fits ? memory : nullptr;
}

std::optional<Address> Memory::allocate(std::size_t size) {
  if (!ledger_.try_charge(size)) return std::nullopt;
  engine::Undo charging([&] { ledger_.refund(size); });
  void* const memory = ask_driver(size);
  if (memory == nullptr) return std::nullopt;
  engine::Undo allocating([&] { ze().free(context_.handle(), memory); });
  const auto address = reinterpret_cast<Address>(memory);
  if (kind_ == MemoryKind::kDevice && !context_.residency().add_block(device_, {address, size})) {
    return std::nullopt;
  }
  allocating.keep();
  charging.keep();
  return address;
}

void Memory::deallocate(engine::Extent memory) {
  if (kind_ == MemoryKind::kDevice) context_.residency().remove_block(device_, memory.address);
  ze().free.unless_exited(context_.handle(), to_pointer(memory.address));
  ledger_.refund(memory.size);
}

}  // namespace streampool::level_zero
