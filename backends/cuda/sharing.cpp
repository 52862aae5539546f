#include "backends/cuda/sharing.hpp"

#include <bit>
#include <cstdint>

namespace streampool::cuda {
namespace {

// Before CUDA 12.3 the two numbers below have no published meaning.
constexpr int kFabricVersion = 12030;
constexpr auto kFabricSupported = static_cast<CUdevice_attribute>(128);
constexpr unsigned kFabricHandle = 0x8;

constexpr CUmemAllocationHandleType kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

}  // namespace

engine::DeviceUuid uuid_of(const Driver& driver, CUdevice device) {
  CUuuid uuid{};
  driver.check(driver.device_get_uuid(&uuid, device), "cuDeviceGetUuid");
  return std::bit_cast<engine::DeviceUuid>(uuid);
}

engine::SharedPage Sharing::export_page(PageHandle page) {
  int file = -1;
  const CUresult result = context_.invoke(
      driver_.mem_export, &file, static_cast<CUmemGenericAllocationHandle>(page), kDescriptor, 0);
  driver_.check(result, "cuMemExportToShareableHandle");
  return {engine::UniqueFd(file)};
}

std::optional<PageHandle> Sharing::import_page(engine::SharedPage page, std::size_t /*size*/) {
  CUmemGenericAllocationHandle handle = 0;
  void* const file = std::bit_cast<void*>(std::intptr_t{page.file.number()});
  const CUresult result = context_.invoke(driver_.mem_import, &handle, file, kDescriptor);
  if (!driver_.had_room(result, "cuMemImportFromShareableHandle")) return std::nullopt;
  return PageHandle{handle};
}

engine::LegacyHandle Sharing::export_plain(Address allocation) {
  CUipcMemHandle handle{};
  driver_.check(context_.invoke(driver_.ipc_get_mem_handle, &handle, allocation),
                "cuIpcGetMemHandle");
  return std::bit_cast<engine::LegacyHandle>(handle);
}

std::optional<Address> Sharing::import_plain(const engine::LegacyHandle& handle) {
  CUdeviceptr address = 0;
  const CUresult result =
      context_.invoke(driver_.ipc_open_mem_handle, &address, std::bit_cast<CUipcMemHandle>(handle),
                      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (!driver_.had_room(result, "cuIpcOpenMemHandle")) return std::nullopt;
  return address;
}

void Sharing::close_plain(Address allocation) {
  driver_.check_unless_shut_down(context_.invoke(driver_.ipc_close_mem_handle, allocation),
                                 "cuIpcCloseMemHandle");
}

bool Sharing::supports_fabric() const {
  if (driver_.version() < kFabricVersion) {
    return false;
  }
  int value = 0;
  const CUresult result = driver_.device_get_attribute(&value, kFabricSupported, context_.device());
  return result == CUDA_SUCCESS && value != 0;
}

CUmemAllocationProp Sharing::registrable_properties(bool with_fabric) const {
  CUmemAllocationProp properties = pages_->properties();
  properties.requestedHandleTypes =
      static_cast<CUmemAllocationHandleType>(kDescriptor | (with_fabric ? kFabricHandle : 0));
  return properties;
}

std::size_t Sharing::registrable_granularity() {
  const CUmemAllocationProp wanted = registrable_properties(supports_fabric());
  std::size_t bytes = 0;
  const CUresult result = context_.invoke(driver_.mem_get_allocation_granularity, &bytes, &wanted,
                                          CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  driver_.check(result, "cuMemGetAllocationGranularity");
  return bytes;
}

std::optional<PageHandle> Sharing::create_registrable(std::size_t size) {
  if (size > context_.device_bytes() || !pages_->verify_features()) {
    return std::nullopt;
  }
  CUmemGenericAllocationHandle handle = 0;
  const auto attempt = [&](bool with_fabric) {
    const CUmemAllocationProp wanted = registrable_properties(with_fabric);
    return context_.invoke(driver_.mem_create, &handle, size, &wanted, 0);
  };
  const bool with_fabric = supports_fabric();
  CUresult result = attempt(with_fabric);
  // The device's support is not enough: the process also needs an IMEX channel.
  if (with_fabric && (result == CUDA_ERROR_NOT_PERMITTED || result == CUDA_ERROR_NOT_SUPPORTED)) {
    result = attempt(false);
  }
  if (!driver_.had_room(result, "cuMemCreate")) return std::nullopt;
  return PageHandle{handle};
}

}  // namespace streampool::cuda
