#include "backends/level_zero/event_pool.hpp"

#include <cstdint>

namespace streampool::level_zero {
namespace {

constexpr std::uint32_t kEventsPerPool = 256;
// A wait comes back after so many nanoseconds, to let the process exit and to look for a lost
// device. Intel's driver looks for a hang only once a single wait has lasted 500 ms.
constexpr std::uint64_t kFirstWaitSlice = 20'000'000;
constexpr std::uint64_t kLaterWaitSlice = 600'000'000;

}  // namespace

EventPool::~EventPool() {
  const LockGuard lock(mutex_);
  std::size_t left = created_;
  for (ze_event_handle_t event : unused_) left -= ze().destroy_event.release(event) ? 1 : 0;
  // A pool must outlast its events, and an abandoned list keeps some.
  if (left != 0) return;
  for (ze_event_pool_handle_t pool : pools_) ze().destroy_event_pool.release(pool);
}

Event EventPool::take() {
  if (has_exited()) return nullptr;
  return {reuse_or_create(), [this](ze_event_handle_t event) {
            const LockGuard lock(mutex_);
            unused_.push_back(event);
          }};
}

ze_event_handle_t EventPool::reuse_or_create() {
  const LockGuard lock(mutex_);
  if (unused_.empty()) return create();
  ze_event_handle_t event = unused_.back();
  ze().reset_event(event);
  unused_.pop_back();
  return event;
}

ze_event_handle_t EventPool::create() {
  if (created_ == pools_.size() * kEventsPerPool) {
    pools_.reserve(pools_.size() + 1);
    if (unused_.capacity() < created_ + kEventsPerPool) {
      unused_.reserve(2 * created_ + kEventsPerPool);
    }
    const ze_event_pool_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                      .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                      .count = kEventsPerPool};
    ze_event_pool_handle_t pool = nullptr;
    // To name no device is to name them all.
    ze().create_event_pool(context_, &wanted, 0, nullptr, &pool);
    pools_.push_back(pool);
  }
  // The widest scope: what follows an event may be the host, or another device.
  const ze_event_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                               .index = static_cast<std::uint32_t>(created_ % kEventsPerPool),
                               .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                               .wait = ZE_EVENT_SCOPE_FLAG_HOST};
  ze_event_handle_t event = nullptr;
  ze().create_event(pools_.back(), &wanted, &event);
  ++created_;
  return event;
}

void EventPool::signal(ze_event_handle_t event) noexcept {
  const ExitDelay delay;
  if (has_exited()) return;
  const LockGuard lock(mutex_);
  health_.retry("ending a queue's task", [&] { ze().signal_event.unless_exited(event); });
}

void EventPool::await(ze_event_handle_t event) {
  const ExitDelay delay;
  for (std::uint64_t slice = kFirstWaitSlice;; slice = kLaterWaitSlice) {
    const ze_result_t result = ze().await_event.attempt(event, slice);
    if (has_exited()) return;
    if (result != ZE_RESULT_NOT_READY) return health_.check(result, ze().await_event.name());
    health_.query_status();
  }
}

bool EventPool::poll(ze_event_handle_t event) {
  if (is_signalled(event)) return true;
  health_.query_status_if_due();
  return false;
}

bool is_signalled(ze_event_handle_t event) {
  const ze_result_t result = ze().query_event.attempt(event);
  if (result == ZE_RESULT_NOT_READY) return false;
  if (!has_exited()) ze().query_event.check(result);
  return true;
}

}  // namespace streampool::level_zero
