#include "backends/level_zero/memory.hpp"

namespace streampool::level_zero {
namespace {

constexpr ze_relaxed_allocation_limits_exp_desc_t kAnySize{
    .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};

}  // namespace

void* Memory::ask_driver(std::size_t size) {
  const bool relaxes = device_.driver.relaxes_allocation_limits();
  if (size > device_.allocation_cap && !relaxes) {
    throw_unsupported(
        "{} bytes are over the cap of {} on one allocation "
        "(maxMemAllocSize), and the driver lacks {}",
        size, device_.allocation_cap, ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME);
  }
  // Intel's driver holds host memory to the cap of its first device, which may be lower.
  const bool may_pass_cap = size >= device_.allocation_cap || engine::is_host(kind_);
  const void* const limits = relaxes && may_pass_cap ? &kAnySize : nullptr;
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
  const auto call = [&](const auto& allocate, auto... arguments) -> void* {
    const ze_result_t result = allocate.attempt(context, arguments..., &memory);
    // The size is not 0, so it is over some limit that the driver does not report.
    if (means_no_room(result) || result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE) return nullptr;
    allocate.check(result);
    return memory;
  };
  if (kind_ == MemoryKind::kDevice) {
    return call(ze().allocate_device, &on_device, size, kAlignment, device_.handle);
  }
  if (engine::is_host(kind_)) {
    on_host.pNext = limits;
    return call(ze().allocate_host, &on_host, size, kAlignment);
  }
  return call(ze().allocate_shared, &on_device, &on_host, size, kAlignment, device_.handle);
}

bool Memory::register_segment(Extent segment) {
  if (kind_ == MemoryKind::kDevice) return context_.residency().add_segment(device_, segment);
  if (!engine::is_host(kind_)) context_.residency().add_shared_segment(device_, segment);
  return true;
}

std::optional<Address> Memory::allocate(std::size_t size) {
  if (!context_.charges().try_charge(ledger_, size)) return std::nullopt;
  ScopeGuard charging([&] { context_.charges().refund(ledger_, size); });
  void* const memory = ask_driver(size);
  if (memory == nullptr) return std::nullopt;
  ScopeGuard allocating([&] { ze().free(context_.handle(), memory); });
  const auto address = reinterpret_cast<Address>(memory);
  if (!register_segment({address, size})) return std::nullopt;
  allocating.dismiss();
  charging.dismiss();
  return address;
}

void Memory::deallocate(Extent memory) {
  // First, since the address may be another thread's as soon as it is free.
  if (!engine::is_host(kind_)) context_.residency().remove_segment(device_, memory.address);
  ScopeGuard removing([&] { register_segment(memory); });
  ze().free.unless_exited(context_.handle(), to_pointer(memory.address));
  removing.dismiss();
  context_.charges().refund(ledger_, memory.size);
}

}  // namespace streampool::level_zero
