#include "src/cuda/driver_mem_pool.hpp"

#include "backends/cuda/context.hpp"
#include "src/base/access.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/error.hpp"

namespace streampool::c_api {
namespace {

bool has_access(int ordinal, CUmemoryPool pool) {
  const auto get_access = STREAMPOOL_CUDA_FUNCTION(own_driver(), cuMemPoolGetAccess, 11020);
  CUmemLocation peer{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
  CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  // A device that cannot be a peer may get an error for an answer.
  const CUresult result =
      cuda::in_relaxed_mode(own_driver(), [&] { return get_access(&access, pool, &peer); });
  return result == CUDA_SUCCESS && access != CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

}  // namespace

bool DriverMemPool::read_settings() {
  const cuda::Driver& driver = own_driver();
  const engine::LockGuard lock(reading_);
  const int own = ours_.device().ordinal();
  const CUdevice device = cuda::device_at(driver, own);
  int has_pools = 0;
  driver.check(
      driver.device_get_attribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device),
      "cuDeviceGetAttribute");
  CUmemoryPool pool = nullptr;
  CUmemoryPool current = nullptr;
  if (has_pools != 0) {
    const auto get_default = STREAMPOOL_CUDA_FUNCTION(driver, cuDeviceGetDefaultMemPool, 11020);
    const auto get_current = STREAMPOOL_CUDA_FUNCTION(driver, cuDeviceGetMemPool, 11020);
    // The driver may make the pool now, which a capture in another mode would forbid.
    const auto call_relaxed = [&](const char* name, auto call) {
      call_driver_(name, [&] { return cuda::in_relaxed_mode(driver, call); });
    };
    call_relaxed("cuDeviceGetDefaultMemPool", [&] { return get_default(&pool, device); });
    call_relaxed("cuDeviceGetMemPool", [&] { return get_current(&current, device); });
    for (int ordinal = 0; ordinal < cuda::count_devices(driver); ++ordinal) {
      if (ordinal != own && has_access(ordinal, pool)) admit_peer(ordinal);
    }
  }
  handle_ = pool;
  state_ = current == pool ? State::kCurrent : State::kReplaced;
  return current == pool;
}

// Access to mappings alone, where that will do: with access between the contexts too, the program's
// own cudaDeviceEnablePeerAccess would fail.
void DriverMemPool::admit_peer(int ordinal) const {
  const Device peer(Backend::cuda, ordinal);
  const detail::PoolState& pool = *detail::Access::state(ours_);
  const engine::Settings& settings = pool.engine().core().settings();
  engine::PeerPages* const pages = pool.device()->engine().pages();
  engine::PageProvider* const theirs = detail::Access::state(peer)->backend().pages();
  if (pages == nullptr || theirs == nullptr || settings.mapping == engine::Mapping::kOff ||
      settings.max_poolable_size != engine::kUnlimited) {
    return peer.enable_peer_access(ours_.device());
  }
  if (!pages->add_peer(*theirs)) {
    throw OutOfMemory("out of memory: the driver has no room for the peer's page tables");
  }
}

}  // namespace streampool::c_api
