#pragma once

#include <set>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// One context's access to the segments of other devices.
class Peers {
 public:
  explicit Peers(const Context& context) : context_(context) {}

  [[nodiscard]] bool can_access(int owner_ordinal) const;
  void enable(CUcontext owner);
  /// Access that the program had enabled before `enable` stays.
  void disable(CUcontext owner);

 private:
  const Context& context_;
  const Driver& driver_ = context_.driver();

  Mutex mutex_;
  std::set<CUcontext> enabled_here_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::cuda
