#include "backends/cuda/peers.hpp"

namespace streampool::cuda {

bool Peers::can_access(int owner_ordinal) const {
  if (owner_ordinal == context_.ordinal()) {
    return false;
  }
  int can = 0;
  driver_.check(
      driver_.device_can_access_peer(&can, context_.device(), device_at(driver_, owner_ordinal)),
      "cuDeviceCanAccessPeer");
  return can != 0;
}

void Peers::enable(CUcontext owner) {
  // Made first, so that nothing can throw once access is enabled.
  std::set<CUcontext> entry{owner};
  const LockGuard lock(mutex_);
  const CUresult result = context_.invoke(driver_.ctx_enable_peer_access, owner, 0);
  if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) {
    return;
  }
  driver_.check(result, "cuCtxEnablePeerAccess");
  enabled_here_.merge(entry);
}

void Peers::disable(CUcontext owner) {
  const LockGuard lock(mutex_);
  if (!enabled_here_.contains(owner)) {
    return;
  }
  const CUresult result = context_.invoke(driver_.ctx_disable_peer_access, owner);
  if (result != CUDA_ERROR_PEER_ACCESS_NOT_ENABLED) {
    driver_.check_unless_shut_down(result, "cuCtxDisablePeerAccess");
  }
  enabled_here_.erase(owner);
}

}  // namespace streampool::cuda
