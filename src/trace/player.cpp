#include "src/trace/player.hpp"

#include <bit>
#include <exception>
#include <map>
#include <utility>

#include "src/backend/traits.hpp"
#include "src/base/access.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {

static_assert(kNoLimit == no_limit);

Player::Player(const Trace& trace, const Pool& pool)
    : trace_(trace),
      pool_(pool),
      first_limit_(pool.limit()),
      blocks_(trace.slot_count),
      marks_(trace.mark_slot_count) {
  const Device device = pool.device();
  if (trace.is_recording && detail::traits_of(device.backend()).is_simulated) {
    is_busy_ = std::make_shared<std::vector<bool>>(trace.queue_count);
  }
  // In the labels' order, as a recording's were made: a pool visits queues in that order.
  std::map<std::uint64_t, std::optional<Queue>> by_label;
  for (const std::uint64_t label : trace.queue_labels) by_label[label];
  for (auto& [label, queue] : by_label) queue.emplace(device);
  for (const std::uint64_t label : trace.queue_labels) queues_.push_back(*by_label[label]);
}

Player::~Player() {
  try {
    for (const Queue& queue : queues_) queue.synchronize();
    for (void* const block : blocks_) pool_.deallocate_sync(block);
  } catch (const std::exception&) {
    // Only a broken driver gets here, and the pool keeps what could not be freed.
  }
}

void Player::keep_call_sites() {
  site_ids_.clear();
  for (const auto& [place, source] : trace_.sites) {
    site_ids_.push_back(place.empty() ? no_call_site : register_call_site(place, source));
  }
}

void Player::apply(const Operation& operation) {
  switch (operation.action) {
    case Action::alloc:
      return allocate(operation);
    case Action::free:
      return deallocate(operation);
    case Action::use:
      if (is_busy_) users_.emplace(operation.slot, operation.queue);
      return pool_.record_use(blocks_[operation.slot], queues_[operation.queue]);
    case Action::tag:
      return pool_.set_tag(blocks_[operation.slot], trace_.tags[operation.bytes]);
    case Action::mark:
      marks_[operation.slot] = queues_[operation.queue].record();
      if (is_busy_) (*is_busy_)[operation.queue] = false;
      return;
    case Action::wait:
      return queues_[operation.queue].wait(*marks_[operation.slot]);
    case Action::done:
      return std::exchange(marks_[operation.slot], std::nullopt)->synchronize();
    case Action::polled: {
      const Event mark = *std::exchange(marks_[operation.slot], std::nullopt);
      // Pools learn nothing from a wrapped event.
      return Event::wrap(mark.device(), mark.native()).synchronize();
    }
    case Action::trim:
      pool_.trim_to(operation.bytes);
      return;
    case Action::limit:
      return pool_.set_limit(operation.bytes);
    case Action::at:
      site_ = operation.slot;
      return;
    case Action::pause:
      return pause(operation.bytes != 0 ? PauseMode::drop : PauseMode::keep);
    case Action::resume:
      return pool_.resume();
    case Action::home:
      pool_.bring_home();
      return;
    case Action::fail:
      return;
  }
}

void Player::play() {
  for (const Operation& operation : trace_.operations) apply(operation);
}

void Player::rewind() {
  site_ = 0;
  for (const Operation& operation : trace_.leftovers) deallocate(operation);
  for (const Queue& queue : queues_) queue.synchronize();
  if (pool_.limit() != first_limit_) pool_.set_limit(first_limit_);
  pool_.resume();
}

// Under knobs with which the pool cannot pause, it does all that a pause would but the moving.
void Player::pause(PauseMode mode) const {
  try {
    pool_.pause(mode);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    pool_.device().synchronize();
    pool_.trim();
  }
}

void Player::allocate(const Operation& operation) {
  const std::size_t alignment = std::size_t{1} << operation.alignment_log2;
  blocks_[operation.slot] =
      operation.queue == kHost
          ? pool_.allocate_sync(operation.bytes, alignment)
          : pool_.allocate(operation.bytes, queues_[operation.queue], alignment);
  if (site_ != 0 && !site_ids_.empty()) note_call_site(blocks_[operation.slot]);
}

void Player::note_call_site(void* block) const {
  if (block == nullptr) return;
  detail::ManagedPool& pool = detail::Access::state(pool_)->engine();
  pool.core().metadata().set_call_site(pool.stack().block_at(std::bit_cast<engine::Address>(block)),
                                       site_ids_[site_]);
}

void Player::deallocate(const Operation& operation) {
  if (is_busy_) keep_work_pending(operation);
  void*& block = blocks_[operation.slot];
  if (operation.queue == kHost) {
    pool_.deallocate_sync(block);
  } else {
    pool_.deallocate(block, queues_[operation.queue]);
  }
  block = nullptr;
}

void Player::keep_work_pending(const Operation& free) {
  if (free.queue != kHost) keep_busy(free.queue);
  if (users_.empty()) return;
  const auto [first, last] = users_.equal_range(free.slot);
  for (auto user = first; user != last; ++user) keep_busy(user->second);
  users_.erase(first, last);
}

// The task runs when a later mark is done, or when the pool waits at a limit.
void Player::keep_busy(std::uint16_t queue) {
  if ((*is_busy_)[queue]) return;
  queues_[queue].submit([is_busy = is_busy_, queue] { (*is_busy)[queue] = false; });
  (*is_busy_)[queue] = true;
}

}  // namespace streampool::trace
