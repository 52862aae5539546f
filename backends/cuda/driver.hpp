// The CUDA driver, opened at run time.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "backends/cuda/types.hpp"

struct CUgreenCtx_st;

/// Looks up a function by its base name and the version of its typedef, so that the two cannot
/// disagree: STREAMPOOL_CUDA_FUNCTION(Driver::get(), cuMemAllocAsync, 11020).
#define STREAMPOOL_CUDA_FUNCTION(library, name, version) \
  (library).require<PFN_##name##_v##version>(#name, version)

namespace streampool::cuda {

/// The driver's shared object. It is never closed: the driver's threads outlive any owner.
class Library {
 public:
  /// Throws kUnavailable if the file does not load, or is older than CUDA 12.0.
  explicit Library(const char* file);

  /// The latest CUDA version that the driver serves, such as 12030 for 12.3.
  [[nodiscard]] int version() const { return version_; }

  /// Null where the driver lacks the function. Stream 0 means the legacy default stream.
  template <typename Function>
  [[nodiscard]] Function find(const char* name, int version) const noexcept {
    return reinterpret_cast<Function>(find_address(name, version));
  }

  /// Throws kUnavailable where the driver lacks the function.
  template <typename Function>
  [[nodiscard]] Function require(const char* name, int version) const {
    return reinterpret_cast<Function>(require_address(name, version));
  }

 private:
  void* find_address(const char* name, int version) const noexcept;
  void* require_address(const char* name, int version) const;

  PFN_cuGetProcAddress_v12000 get_proc_address_ = nullptr;
  int version_ = 12000;
};

#define STREAMPOOL_CUDA_MEMBER(member, name, version) \
  PFN_##name##_v##version member = require<PFN_##name##_v##version>(#name, version)

/// The functions that the backend calls.
struct Driver : Library {
  using Library::Library;

  /// The system's driver, initialized. Throws kUnavailable, with the cause.
  static const Driver& get();

  /// For example "cuMemAlloc failed: CUDA_ERROR_OUT_OF_MEMORY (out of memory)".
  [[nodiscard]] std::string describe(CUresult result, const char* call) const;
  /// The result that this thread last described, which is then forgotten. If none, CUDA_SUCCESS.
  static CUresult take_last_failure() noexcept;
  /// Throws kOutOfMemory, kUnsupported for what the device or the system lacks, or else kDriver.
  [[noreturn]] void fail(CUresult result, const char* call) const;

  void check(CUresult result, const char* call) const {
    if (result != CUDA_SUCCESS) [[unlikely]] {
      fail(result, call);
    }
  }

  /// Like `check`, but false when memory has run out.
  [[nodiscard]] bool had_room(CUresult result, const char* call) const {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return false;
    check(result, call);
    return true;
  }

  /// For a call on the program's memory, where an invalid value is the program's kInvalidArgument.
  void check_range(CUresult result, const char* call, Extent memory) const;

  /// For a call that gives something back or waits: a driver that has shut down, as it may have
  /// before a static destructor runs, has nothing left to do.
  void check_unless_shut_down(CUresult result, const char* call) const {
    if (result != CUDA_ERROR_DEINITIALIZED) {
      check(result, call);
    }
  }

  STREAMPOOL_CUDA_MEMBER(init, cuInit, 2000);
  STREAMPOOL_CUDA_MEMBER(get_error_name, cuGetErrorName, 6000);
  STREAMPOOL_CUDA_MEMBER(get_error_string, cuGetErrorString, 6000);

  STREAMPOOL_CUDA_MEMBER(device_get, cuDeviceGet, 2000);
  STREAMPOOL_CUDA_MEMBER(device_get_attribute, cuDeviceGetAttribute, 2000);
  STREAMPOOL_CUDA_MEMBER(device_get_count, cuDeviceGetCount, 2000);
  STREAMPOOL_CUDA_MEMBER(device_get_name, cuDeviceGetName, 2000);
  // The version that tells MIG instances apart.
  STREAMPOOL_CUDA_MEMBER(device_get_uuid, cuDeviceGetUuid, 11040);
  STREAMPOOL_CUDA_MEMBER(device_total_mem, cuDeviceTotalMem, 3020);
  STREAMPOOL_CUDA_MEMBER(device_can_access_peer, cuDeviceCanAccessPeer, 4000);
  STREAMPOOL_CUDA_MEMBER(device_primary_ctx_get_state, cuDevicePrimaryCtxGetState, 7000);
  STREAMPOOL_CUDA_MEMBER(device_primary_ctx_retain, cuDevicePrimaryCtxRetain, 7000);
  STREAMPOOL_CUDA_MEMBER(device_primary_ctx_release, cuDevicePrimaryCtxRelease, 11000);

  STREAMPOOL_CUDA_MEMBER(ctx_get_current, cuCtxGetCurrent, 4000);
  STREAMPOOL_CUDA_MEMBER(ctx_get_device, cuCtxGetDevice, 2000);
  STREAMPOOL_CUDA_MEMBER(ctx_get_id, cuCtxGetId, 12000);
  STREAMPOOL_CUDA_MEMBER(ctx_push_current, cuCtxPushCurrent, 4000);
  STREAMPOOL_CUDA_MEMBER(ctx_pop_current, cuCtxPopCurrent, 4000);
  STREAMPOOL_CUDA_MEMBER(ctx_synchronize, cuCtxSynchronize, 2000);
  STREAMPOOL_CUDA_MEMBER(ctx_enable_peer_access, cuCtxEnablePeerAccess, 4000);
  STREAMPOOL_CUDA_MEMBER(ctx_disable_peer_access, cuCtxDisablePeerAccess, 4000);

  STREAMPOOL_CUDA_MEMBER(mem_alloc, cuMemAlloc, 3020);
  STREAMPOOL_CUDA_MEMBER(mem_free, cuMemFree, 3020);
  STREAMPOOL_CUDA_MEMBER(mem_get_info, cuMemGetInfo, 3020);
  STREAMPOOL_CUDA_MEMBER(mem_alloc_managed, cuMemAllocManaged, 6000);
  STREAMPOOL_CUDA_MEMBER(mem_host_alloc, cuMemHostAlloc, 2020);
  STREAMPOOL_CUDA_MEMBER(mem_free_host, cuMemFreeHost, 2000);
  STREAMPOOL_CUDA_MEMBER(mem_host_register, cuMemHostRegister, 6050);
  STREAMPOOL_CUDA_MEMBER(mem_host_unregister, cuMemHostUnregister, 4000);
  STREAMPOOL_CUDA_MEMBER(pointer_get_attributes, cuPointerGetAttributes, 7000);

  STREAMPOOL_CUDA_MEMBER(memcpy_async, cuMemcpyAsync, 4000);
  STREAMPOOL_CUDA_MEMBER(memcpy_peer_async, cuMemcpyPeerAsync, 4000);
  STREAMPOOL_CUDA_MEMBER(memset_d8_async, cuMemsetD8Async, 3020);
  STREAMPOOL_CUDA_MEMBER(memset_d16_async, cuMemsetD16Async, 3020);
  STREAMPOOL_CUDA_MEMBER(memset_d32_async, cuMemsetD32Async, 3020);
  // The versions that take a CUdevice, which every driver serves. Those that CUDA 13 gives these
  // names take a CUmemLocation, and are absent before 12.2.
  STREAMPOOL_CUDA_MEMBER(mem_advise, cuMemAdvise, 8000);
  STREAMPOOL_CUDA_MEMBER(mem_prefetch_async, cuMemPrefetchAsync, 8000);

  STREAMPOOL_CUDA_MEMBER(mem_get_allocation_granularity, cuMemGetAllocationGranularity, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_address_reserve, cuMemAddressReserve, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_address_free, cuMemAddressFree, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_create, cuMemCreate, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_release, cuMemRelease, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_map, cuMemMap, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_unmap, cuMemUnmap, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_set_access, cuMemSetAccess, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_get_access, cuMemGetAccess, 10020);

  STREAMPOOL_CUDA_MEMBER(mem_export, cuMemExportToShareableHandle, 10020);
  STREAMPOOL_CUDA_MEMBER(mem_import, cuMemImportFromShareableHandle, 10020);
  STREAMPOOL_CUDA_MEMBER(ipc_get_mem_handle, cuIpcGetMemHandle, 4010);
  STREAMPOOL_CUDA_MEMBER(ipc_open_mem_handle, cuIpcOpenMemHandle, 11000);
  STREAMPOOL_CUDA_MEMBER(ipc_close_mem_handle, cuIpcCloseMemHandle, 4010);

  STREAMPOOL_CUDA_MEMBER(stream_create, cuStreamCreate, 2000);
  STREAMPOOL_CUDA_MEMBER(stream_destroy, cuStreamDestroy, 4000);
  STREAMPOOL_CUDA_MEMBER(stream_get_ctx, cuStreamGetCtx, 9020);
  STREAMPOOL_CUDA_MEMBER(stream_get_id, cuStreamGetId, 12000);
  STREAMPOOL_CUDA_MEMBER(stream_is_capturing, cuStreamIsCapturing, 10000);
  STREAMPOOL_CUDA_MEMBER(stream_query, cuStreamQuery, 2000);
  STREAMPOOL_CUDA_MEMBER(stream_synchronize, cuStreamSynchronize, 2000);
  STREAMPOOL_CUDA_MEMBER(stream_wait_event, cuStreamWaitEvent, 3020);
  STREAMPOOL_CUDA_MEMBER(launch_host_func, cuLaunchHostFunc, 10000);
  STREAMPOOL_CUDA_MEMBER(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010);

  STREAMPOOL_CUDA_MEMBER(event_create, cuEventCreate, 2000);
  STREAMPOOL_CUDA_MEMBER(event_destroy, cuEventDestroy, 4000);
  STREAMPOOL_CUDA_MEMBER(event_query, cuEventQuery, 2000);
  STREAMPOOL_CUDA_MEMBER(event_record, cuEventRecord, 2000);
  STREAMPOOL_CUDA_MEMBER(event_synchronize, cuEventSynchronize, 2000);

  // These two are null before CUDA 12.5, whose predecessors' headers also lack their typedefs.
  using CtxRecordEvent = CUresult(CUDAAPI*)(CUcontext, CUevent);
  CtxRecordEvent ctx_record_event = find<CtxRecordEvent>("cuCtxRecordEvent", 12050);
  using StreamGetContexts = CUresult(CUDAAPI*)(CUstream, CUcontext*, CUgreenCtx_st**);
  StreamGetContexts stream_get_contexts = find<StreamGetContexts>("cuStreamGetCtx", 12050);
};

#undef STREAMPOOL_CUDA_MEMBER

}  // namespace streampool::cuda
