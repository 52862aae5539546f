#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "pool/base/mutex.hpp"

namespace streampool::engine {

struct Trimmed {
  std::size_t released_bytes = 0;
  /// The most that a later trim may add. It is 0 only if no work holds any free memory.
  std::size_t pending_bytes = 0;

  void operator+=(Trimmed other) {
    released_bytes += other.released_bytes;
    pending_bytes += other.pending_bytes;
  }
};

/// Makes a whole pool give back at least so many idle bytes, or all that it has.
using TrimPool = std::function<Trimmed(std::size_t)>;

/// Sibling pools: they draw on one device's or one budget's memory, and trim one another for it.
class PoolGroup {
 public:
  /// Keeps a pool in a group. Its destructor waits for any trim that the group has started.
  class Membership {
   public:
    Membership(PoolGroup& group, const TrimPool& pool);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

   private:
    PoolGroup& group_;
    const TrimPool& pool_;
  };

  Trimmed trim(std::size_t bytes, const TrimPool* except);

 private:
  SharedMutex mutex_;
  std::vector<const TrimPool*> pools_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
