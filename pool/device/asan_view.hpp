#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "pool/order/family.hpp"
#include "pool/order/timeline.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Tells AddressSanitizer which bytes of a device's segments the program may touch.
///
/// Bytes open at once, but close only behind the work that may still use them, and not at all if
/// they have opened again by then. It polls no timeline, so blocks go where they would without it.
/// Every call is thread-safe, and its lock may be taken under any other.
class AsanView : public std::enable_shared_from_this<AsanView> {
 public:
  /// Whether the process has the sanitizer's runtime.
  static bool is_available();

  /// `threads` is null unless the device's queues are threads of the process.
  AsanView(const Family& family, QueueProvider* threads) : family_(family), threads_(threads) {}

  /// It starts closed. The calls below ignore memory that is in no segment.
  void add_segment(Extent segment, const void* owner) noexcept;
  // These two leave the memory open, as its next owner expects.
  void remove_segment(Address segment) noexcept;
  void remove_segments_of(const void* owner) noexcept;

  void open(Extent memory) noexcept;
  /// Once `work` has finished.
  void close(Extent memory, FenceSet work) noexcept;
  /// Behind the work that `queue` holds now. For a call that passed this queue.
  void close_behind(Extent memory, Timeline& queue) noexcept;
  /// Closes what awaited work that is known to have finished.
  void catch_up() noexcept;

 private:
  struct Segment {
    std::size_t size = 0;
    const void* owner = nullptr;
  };
  struct Closing {
    Address end = 0;
    std::uint64_t number = 0;
    FenceSet work;
  };

  /// The closing's number, or 0 if nothing is left to do.
  std::uint64_t schedule(Extent memory, FenceSet work);
  void carry_out(Extent memory, std::uint64_t number);
  bool is_device_idle();

  // These need the lock.
  [[nodiscard]] bool is_in_segment(Extent memory) const;
  void cancel(Extent memory) noexcept;
  void close_finished() noexcept;

  const Family& family_;
  QueueProvider* const threads_;

  std::mutex mutex_;
  std::map<Address, Segment> segments_;
  /// By their starts. No two overlap.
  std::map<Address, Closing> closings_;
  std::uint64_t closing_count_ = 0;
  std::uint64_t progress_seen_ = 0;
};

}  // namespace streampool::engine
