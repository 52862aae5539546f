#pragma once

#include <cstddef>
#include <map>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pointers.hpp"
#include "backends/cuda/streams.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Copies that touch another device's mapped memory, to which this device has no access. A plain
/// copy finds memory through its context, and such memory has none.
class PeerCopies {
 public:
  PeerCopies(const Context& context, Streams& streams) : context_(context), streams_(streams) {}

  /// False, with nothing done, if a plain copy will do.
  bool try_copy(QueueHandle queue, const Pointer& to, const Pointer& from, std::size_t size);

 private:
  /// Another device's primary context.
  struct Remote {
    Remote(const Driver& driver, int ordinal) : context(driver, ordinal) {}

    Context context;
    Streams streams{context};
  };

  [[nodiscard]] bool is_out_of_reach(const Pointer& pointer, CUmemAccess_flags needed) const;
  Remote& remote(int ordinal);
  CUcontext context_of(const Pointer& pointer);
  void copy_on(Remote& owner, QueueHandle queue, Address to, Address from, std::size_t size);

  const Context& context_;
  const Driver& driver_ = context_.driver();
  Streams& streams_;

  Mutex mutex_;
  std::map<int, Remote> remotes_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::cuda
