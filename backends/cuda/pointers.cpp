#include "backends/cuda/pointers.hpp"

#include <array>

namespace streampool::cuda {

Pointer look_up(const Context& context, Address address) {
  Pointer pointer{address};
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT};
  std::array<void*, attributes.size()> values{&type, &is_managed, &pointer.ordinal,
                                              static_cast<void*>(&pointer.context)};

  // Unlike cuPointerGetAttribute, this succeeds for an unknown address.
  const Driver& driver = context.driver();
  const CUresult result = context.invoke(driver.pointer_get_attributes, attributes.size(),
                                         attributes.data(), values.data(), address);
  driver.check(result, "cuPointerGetAttributes");

  if (is_managed != 0) {
    pointer.type = PointerType::kManaged;
  } else if (type != 0) {
    pointer.type = type == CU_MEMORYTYPE_HOST ? PointerType::kPinned : PointerType::kDevice;
  }
  return pointer;
}

}  // namespace streampool::cuda
