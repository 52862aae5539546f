#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "streampool/device.hpp"
#include "streampool/export.h"

namespace streampool {

namespace detail {
class QueueState;
}

/// A shared handle to an in-order queue: on CUDA, a stream. Any number of threads may use one.
class STREAMPOOL_API Queue {
 public:
  /// A new queue (on CUDA, a non-blocking stream). Work that is pending when its last handle is
  /// dropped still runs.
  explicit Queue(const Device& device);

  /// An existing CUstream or cudaStream_t; null is the legacy default stream. The caller promises
  /// to drop every handle before destroying the stream, and to capture no graph on it meanwhile.
  static Queue wrap(const Device& device, void* native_queue);

  Queue(const Queue&) = default;  // No move: a handle is never empty.
  Queue& operator=(const Queue&) = default;

  [[nodiscard]] Device device() const;
  /// The CUstream, to launch work on.
  [[nodiscard]] void* native() const noexcept;

  /// Runs `task` on a host thread in queue order. It must not throw, and on CUDA it must call
  /// neither CUDA nor this library.
  void submit(std::function<void()> task) const;
  /// Later work of this queue waits for the work that `other` holds now. The host does not.
  void wait(const Queue& other) const;
  /// Blocks until the queue's work is done. The device's pools then give back the idle memory that
  /// is above their release thresholds.
  void synchronize() const;

  friend bool operator==(const Queue&, const Queue&) = default;

 private:
  friend detail::Access;
  explicit Queue(std::shared_ptr<detail::QueueState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::QueueState> state_;
};

}  // namespace streampool
