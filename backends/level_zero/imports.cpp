#include "backends/level_zero/imports.hpp"

#include <unistd.h>

namespace streampool::level_zero {

std::size_t Imports::granularity() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

ze_driver_handle_t Imports::own_handle() const {
  if (!import_.exists() || !release_.exists()) {
    throw_unsupported(
        "the Level Zero driver cannot import host memory: it lacks the extension "
        "zexDriverImportExternalPointer");
  }
  if (!ze().translate_handle.exists()) {
    throw_unsupported(
        "the Level Zero loader cannot import host memory: it lacks zelLoaderTranslateHandle");
  }
  return Driver::translate(ZEL_HANDLE_DRIVER, driver_.handle());
}

bool Imports::is_known(ze_driver_handle_t driver, void* address) const {
  ze_memory_allocation_properties_t found{.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
  ze().get_allocation(context_, address, &found, nullptr);
  void* base = nullptr;
  return found.type != ZE_MEMORY_TYPE_UNKNOWN || get_base_.is_granted(driver, address, &base);
}

bool Imports::import_range(Extent range) {
  ze_driver_handle_t driver = own_handle();
  // The driver does not count imports, so our release would end another's that overlaps.
  const std::size_t page = granularity();
  for (Address address = range.address; address < range.end(); address += page) {
    if (is_known(driver, to_pointer(address))) return false;
  }
  import_(driver, to_pointer(range.address), range.size);
  return true;
}

void Imports::release_range(Extent range) {
  release_.unless_exited(own_handle(), to_pointer(range.address));
}

}  // namespace streampool::level_zero
