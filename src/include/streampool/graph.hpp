// Allocation while a CUDA graph is captured. The program begins and ends the capture itself.
//
// A block that a capturing queue allocates comes from the graph's own memory, and is freed like any
// other. Nothing else gets that memory until the graph and all that was made from it have gone.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
class GraphMemoryState;
}

/// A shared handle to memory that several graphs use in turn. What one capture has freed serves the
/// next, so the caller orders each launch after all earlier work on this memory. It goes back to
/// the pool after the last handle, the last graph and the work that the device holds by then. Every
/// call is thread-safe.
class STREAMPOOL_API GraphMemory {
 public:
  struct Block {
    void* address = nullptr;
    std::size_t size = 0;
  };

  explicit GraphMemory(const Pool& pool);

  GraphMemory(const GraphMemory&) = default;  // No move: a handle is never empty.
  GraphMemory& operator=(const GraphMemory&) = default;

  [[nodiscard]] Pool pool() const;
  /// The blocks that it holds of the pool, which counts them as allocated. By address.
  [[nodiscard]] std::vector<Block> parts() const;
  /// Their sum.
  [[nodiscard]] std::size_t reserved_bytes() const;

  /// As Pool::allocate, on any queue, capturing or not. The pool frees the block.
  [[nodiscard]] void* allocate(std::size_t size, const Queue& queue,
                               std::size_t alignment = default_alignment) const;

  /// By address.
  [[nodiscard]] std::vector<Block> live_blocks() const;
  /// Makes `blocks`, from an earlier `live_blocks`, the only live ones: the state that launching
  /// the graphs up to then brings about. Not while a Capture names this memory.
  void restore(const std::vector<Block>& blocks) const;

  friend bool operator==(const GraphMemory& a, const GraphMemory& b) {
    return a.state_ == b.state_;
  }
  friend bool operator!=(const GraphMemory& a, const GraphMemory& b) { return !(a == b); }

 private:
  friend detail::Access;

  std::shared_ptr<detail::GraphMemoryState> state_;
};

/// Announces a capture: make it before the capture begins, and drop it after the capture ends. A
/// capture that involves any Queue's stream needs one. Meanwhile each call checks its queue.
class STREAMPOOL_API Capture {
 public:
  /// For any captures on the device's family. Each graph has memory of its own.
  explicit Capture(const Device& device);
  /// The capture that `origin` takes part in also gets its blocks of `memory.pool()` from `memory`.
  Capture(const Queue& origin, const GraphMemory& memory);

  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

 private:
  struct Route {
    Queue origin;
    GraphMemory memory;
  };

  Device device_;
  std::optional<Route> route_;
};

}  // namespace streampool
