#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "pool/base/mutex.hpp"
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
  void add_segment(Extent segment) noexcept;
  /// Leaves the memory open, as its next owner expects.
  void remove_segment(Address segment) noexcept;

  void open(Extent memory) noexcept;
  /// Once `work` has finished.
  void close(Extent memory, FenceSet work) noexcept;
  /// Behind the work that `queue` holds now. For a call that passed this queue.
  void close_behind(Extent memory, Timeline& queue) noexcept;
  /// Closes what awaited work that is known to have finished.
  void catch_up() noexcept;

 private:
  struct Closing {
    Address end = 0;
    std::uint64_t number = 0;
    FenceSet work;
  };

  /// The closing's number, or 0 if nothing is left to do.
  std::uint64_t schedule(Extent memory, FenceSet work);
  void carry_out(Extent memory, std::uint64_t number);
  bool is_device_idle();

  [[nodiscard]] bool is_in_segment(Extent memory) const SP_REQUIRES(mutex_);
  void cancel(Extent memory) noexcept SP_REQUIRES(mutex_);
  void close_finished() noexcept SP_REQUIRES(mutex_);

  const Family& family_;
  QueueProvider* const threads_;

  Mutex mutex_;
  std::map<Address, std::size_t> segments_ SP_GUARDED_BY(mutex_);
  /// By their starts. No two overlap.
  std::map<Address, Closing> closings_ SP_GUARDED_BY(mutex_);
  std::uint64_t closing_count_ SP_GUARDED_BY(mutex_) = 0;
  std::uint64_t progress_seen_ SP_GUARDED_BY(mutex_) = 0;
};

}  // namespace streampool::engine
