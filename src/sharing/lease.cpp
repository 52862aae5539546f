#include "src/sharing/lease.hpp"

#include <cstdlib>
#include <iterator>
#include <optional>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/base/fork.hpp"
#include "src/base/errors.hpp"
#include "src/sharing/client.hpp"
#include "src/sharing/socket.hpp"
#include "src/sharing/thread.hpp"

namespace streampool::sharing {
namespace {

using engine::Extent;
using engine::LockGuard;

/// Views overlap and cost page tables, so a lease keeps no more than so many times the device's
/// size.
constexpr std::size_t kKeptBytesPerDeviceByte = 4;

/// Keeps the leases' threads out of a driver that is shutting down.
struct Exit {
  static Exit& instance() { return engine::one_per_process<Exit>(); }

  /// Call it once a device is open: the handler then runs before the driver's own.
  static void watch() {
    static constinit std::atomic_flag is_registered;
    if (is_registered.test_and_set()) return;
    (void)std::atexit([] {
      Exit& exit = instance();
      const LockGuard lock(exit.mutex);
      exit.has_begun = true;
    });
  }

  engine::Mutex mutex;
  bool has_begun SP_GUARDED_BY(mutex) = false;
};

}  // namespace

Lease::Lease(const Ticket& ticket)
    : socket_(ask_for_lease(ticket)), thread_(start_thread([this] { follow_recalls(); })) {}

Lease::~Lease() {
  hang_up(socket_);
  thread_.join();
}

std::shared_ptr<View> Lease::view_for(const Ticket& ticket) {
  Views leaving;
  LockGuard lock(mutex_);
  if (std::shared_ptr<View> kept = find(ticket.layout)) return kept;
  const std::uint64_t recalls_before = recall_count_;
  lock.unlock();
  std::shared_ptr<View> view = View::open(ticket);
  Exit::watch();
  const std::size_t device_bytes = view->device()->memory_size(MemoryKind::device);
  lock.lock();
  // A recall that came meanwhile may have been for these very pages.
  if (recall_count_ == recalls_before && !has_ended_ && find(ticket.layout) == nullptr) {
    keep(view, kKeptBytesPerDeviceByte * device_bytes, leaving);
  }
  return view;
}

std::shared_ptr<View> Lease::find(const Layout& layout) {
  const auto found = engine::at_or_before(views_, layout.span.address);
  return found != views_.end() && found->second->shows(layout) ? found->second : nullptr;
}

void Lease::keep(const std::shared_ptr<View>& view, std::size_t max_bytes, Views& leaving) {
  const Extent span = view->span();
  const bool is_full = kept_bytes_ + span.size > max_bytes;
  auto next = is_full ? views_.begin() : views_.lower_bound(span.address);
  while (next != views_.end() && (is_full || next->second->span().end() <= span.end())) {
    next = move_out(next, leaving);
  }
  if (views_.emplace(span.address, view).second) kept_bytes_ += span.size;
}

// Views are closed once the lock has gone. This gives the next one.
Lease::Views::iterator Lease::move_out(Views::iterator view, Views& leaving) {
  kept_bytes_ -= view->second->span().size;
  leaving.insert(views_.extract(view++));
  return view;
}

void Lease::follow_recalls() {
  detail::logging_failure("keeping an exporter's pages", [&] {
    while (await_input(socket_, Clock::time_point::max())) {
      const std::optional<Recall> recall = receive_recall(socket_);
      if (!recall || !let_go(recall->span) || !send_recall(socket_, *recall)) return;
    }
  });
  has_ended_ = true;
  let_go({0, SIZE_MAX});
  hang_up(socket_);
}

// False, with nothing done, once the process has begun to exit.
bool Lease::let_go(Extent span) {
  Exit& exit = Exit::instance();
  const LockGuard before_exit(exit.mutex);
  if (exit.has_begun) return false;
  Views leaving;
  const LockGuard lock(mutex_);
  ++recall_count_;
  auto next = views_.lower_bound(span.address);
  while (next != views_.begin() && std::prev(next)->second->span().overlaps(span)) --next;
  while (next != views_.end() && next->first < span.end()) next = move_out(next, leaving);
  return true;
}

}  // namespace streampool::sharing
