#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "pool/device/device.hpp"

namespace streampool::engine {

/// Writes one byte's value over a pool's memory, and later finds where it has changed. Where the
/// memory is out of reach it writes nothing and finds nothing. Every call is thread-safe.
class Painter {
 public:
  struct Damage {
    /// From the first changed byte to the last.
    Extent span;
    std::size_t byte_count = 0;
  };

  /// `timeout` is for the side queue.
  Painter(Device& device, MemoryKind kind, std::chrono::nanoseconds timeout);

  /// In `queue`'s order. For the host's timeline it blocks until the bytes are written.
  void paint(Extent memory, std::byte value, Timeline& queue) const;

  // No work may be pending on the memory for these two, which may throw SideQueue::HeldUp.
  void paint_idle(Extent memory, std::byte value) const;
  [[nodiscard]] std::optional<Damage> find_damage(Extent memory, std::byte value) const;

 private:
  /// Not managed memory, which some devices keep from the host while any kernel runs.
  [[nodiscard]] bool is_on_host() const {
    return contents_ == Contents::kOrdinary || contents_ == Contents::kPinned;
  }

  Device& device_;
  const Contents contents_;
  const std::chrono::nanoseconds timeout_;
  /// Null if the memory is on the host or out of reach.
  SideQueue* const side_queue_;
};

}  // namespace streampool::engine
