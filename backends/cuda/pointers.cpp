#include "backends/cuda/pointers.hpp"

#include <array>

namespace streampool::cuda {

PointerType type_of(const Context& context, engine::Address address) {
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, attributes.size()> values{&type, &is_managed};

  // Unlike cuPointerGetAttribute, this succeeds for an unknown address.
  const Driver& driver = context.driver();
  const CUresult result = context.run_relaxed([&] {
    return driver.pointer_get_attributes(attributes.size(), attributes.data(), values.data(),
                                         address);
  });
  driver.check(result, "cuPointerGetAttributes");

  if (is_managed != 0) {
    return PointerType::kManaged;
  }
  if (type == 0) {
    return PointerType::kOrdinary;
  }
  return type == CU_MEMORYTYPE_HOST ? PointerType::kPinned : PointerType::kDevice;
}

}  // namespace streampool::cuda
