#pragma once

#include <cstddef>
#include <shared_mutex>
#include <vector>

#include "pool/base/interface.hpp"

namespace streampool::engine {

/// What a trim did, and what a later one may do.
struct Trimmed {
  std::size_t released_bytes = 0;
  /// At most. It is 0 only if no work holds any of the pool's free memory.
  std::size_t pending_bytes = 0;

  void operator+=(Trimmed other) {
    released_bytes += other.released_bytes;
    pending_bytes += other.pending_bytes;
  }
};

/// Pools that draw on the same memory, a device's or a budget's, and give way to one another.
class PoolGroup {
 public:
  class Member : public Interface {
   public:
    /// Gives back at least `bytes` of idle memory, or all that there is.
    virtual Trimmed trim(std::size_t bytes) = 0;
  };

  /// Keeps a member in a group, and on its end waits for any trim that the group asked for.
  class Membership {
   public:
    Membership(PoolGroup& group, Member& member);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

   private:
    PoolGroup& group_;
    Member& member_;
  };

  Trimmed trim(std::size_t bytes, const Member* except);

 private:
  std::shared_mutex mutex_;
  std::vector<Member*> members_;
};

}  // namespace streampool::engine
