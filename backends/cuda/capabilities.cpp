#include "backends/cuda/capabilities.hpp"

namespace streampool::cuda {

engine::Capabilities capabilities_of(const Context& context, Reach reach) {
  // Atomics that hold beyond one device came with compute capability 6.
  const bool has_system_atomics =
      context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 6;
  switch (reach) {
    case Reach::kDevice:
      return {.access = true, .atomic = true, .concurrent = true, .concurrent_atomic = true};
    case Reach::kHost: {
      const bool unified = context.supports(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
      return {.access = unified, .atomic = unified && has_system_atomics, .concurrent = unified};
    }
    case Reach::kOwnShared:
    case Reach::kOthersShared: {
      const bool managed = context.supports(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
      const bool concurrent =
          managed && context.supports(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
      return {.access = managed,
              .atomic = managed && (reach == Reach::kOwnShared || has_system_atomics),
              .concurrent = concurrent,
              .concurrent_atomic = concurrent && has_system_atomics};
    }
    case Reach::kSystem: {
      const bool pageable = context.supports(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
      const bool atomic =
          pageable && context.supports(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
      return {.access = pageable,
              .atomic = atomic,
              .concurrent = pageable,
              .concurrent_atomic = atomic};
    }
  }
  return {};
}

}  // namespace streampool::cuda
