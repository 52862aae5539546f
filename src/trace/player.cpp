#include "src/trace/player.hpp"

#include <exception>
#include <utility>

namespace streampool::trace {

static_assert(kNoLimit == no_limit);

Player::Player(const Trace& trace, const Pool& pool)
    : trace_(trace),
      pool_(pool),
      first_limit_(pool.limit()),
      blocks_(trace.slot_count),
      marks_(trace.mark_slot_count) {
  const Device device = pool.device();
  if (trace.is_recording && device.backend() == Backend::sim) {
    idle_ = std::make_shared<IdleQueues>();
    idle_->is_listed.resize(trace.queue_count);
  }
  for (std::uint16_t queue = 0; queue < trace.queue_count; ++queue) {
    queues_.emplace_back(device);
    if (idle_) idle_->add(queue);
  }
}

Player::~Player() {
  try {
    for (const Queue& queue : queues_) queue.synchronize();
    for (void* const block : blocks_) pool_.deallocate_sync(block);
  } catch (const std::exception&) {
    // Only a broken driver gets here, and the pool keeps what could not be freed.
  }
}

void Player::apply(const Operation& operation) {
  switch (operation.action) {
    case Action::alloc:
      return allocate(operation);
    case Action::free:
      return deallocate(operation);
    case Action::use:
      return pool_.record_use(blocks_[operation.slot], queues_[operation.queue]);
    case Action::tag:
      return pool_.set_tag(blocks_[operation.slot], trace_.tags[operation.bytes]);
    case Action::mark:
      marks_[operation.slot] = queues_[operation.queue].record();
      if (idle_) idle_->add(operation.queue);
      return;
    case Action::wait:
      return queues_[operation.queue].wait(*marks_[operation.slot]);
    case Action::done:
      return std::exchange(marks_[operation.slot], std::nullopt)->synchronize();
    case Action::trim:
      pool_.trim_to(operation.bytes);
      return;
    case Action::limit:
      return pool_.set_limit(operation.bytes);
  }
}

void Player::play() {
  for (const Operation& operation : trace_.operations) apply(operation);
}

void Player::rewind() {
  for (const Operation& operation : trace_.leftovers) deallocate(operation);
  for (const Queue& queue : queues_) queue.synchronize();
  if (pool_.limit() != first_limit_) pool_.set_limit(first_limit_);
}

void Player::allocate(const Operation& operation) {
  const std::size_t alignment = std::size_t{1} << operation.alignment_log2;
  blocks_[operation.slot] =
      operation.queue == kHost
          ? pool_.allocate_sync(operation.bytes, alignment)
          : pool_.allocate(operation.bytes, queues_[operation.queue], alignment);
}

void Player::deallocate(const Operation& operation) {
  if (idle_ && !idle_->list.empty()) keep_queues_busy();
  void*& block = blocks_[operation.slot];
  if (operation.queue == kHost) {
    pool_.deallocate_sync(block);
  } else {
    pool_.deallocate(block, queues_[operation.queue]);
  }
  block = nullptr;
}

// All of them, since any may be among a block's users. A task runs when a later mark is done, or
// when the pool waits at a limit.
void Player::keep_queues_busy() {
  for (const std::uint16_t queue : idle_->list) {
    queues_[queue].submit([idle = idle_, queue] { idle->add(queue); });
    idle_->is_listed[queue] = false;
  }
  idle_->list.clear();
}

void Player::IdleQueues::add(std::uint16_t queue) {
  if (is_listed[queue]) return;
  is_listed[queue] = true;
  list.push_back(queue);
}

}  // namespace streampool::trace
