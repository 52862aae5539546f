#include "pool/debug/debug_adaptor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "pool/base/invalid_pointer.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/device/side_queue.hpp"
#include "pool/order/interruption.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {
namespace {

/// NaN in every floating-point format of 16 bits or more, so that a read of it spreads.
constexpr std::byte kNewByte{0xFF};
constexpr std::byte kFreedByte{0xDD};
constexpr std::byte kGuardByte{0xFD};

constexpr std::size_t kGuardSize = kMinAlignment;
/// Other threads may refill the quarantine for ever.
constexpr int kMaxFailures = 64;
constexpr std::chrono::nanoseconds kMinTimeout = std::chrono::seconds(1);

std::string name_of_memory(const PoolContext& context) {
  constexpr std::array kKinds{"device", "host", "write_combined", "shared", "read_only_shared"};
  return fmt::format("{} memory on {}", kKinds.at(static_cast<std::size_t>(context.kind)),
                     context.device.backend().name());
}

}  // namespace

DebugAdaptor::DebugAdaptor(Layers layers, const PoolContext& context, AsanView* asan)
    : Adaptor(layers),
      settings_(core().settings()),
      device_(context.device),
      asan_(asan),
      memory_name_(name_of_memory(context)),
      is_external_(context.external.has_value()),
      painter_(device_, context.kind, std::max(settings_.max_wait, kMinTimeout)) {
  // By then the owner of external memory may have freed it.
  add_exit_checks(*this, is_external_ ? nullptr : &device_.backend());
}

DebugAdaptor::~DebugAdaptor() {
  remove_exit_checks(*this);
  logging_failure("dropping a pool", [&] { report_leaks("as its device is dropped"); });
}

Allocation DebugAdaptor::allocate(Layout layout, std::size_t requested, Timeline& queue) {
  catch_up();
  // The front guard keeps the block's alignment.
  const std::size_t front = std::max(layout.alignment, kGuardSize);
  layout.size = front + round_up(layout.size, kMinAlignment) + kGuardSize;
  const Allocation whole =
      layout.size <= kMaxRequest ? below().allocate(layout, requested, queue) : Allocation{};
  if (whole.block == nullptr) return {};
  ScopeGuard allocating([&] { abandon(whole, queue); });

  const Extent extent{whole.address + front, requested};
  Entry entry{.record = {.extent = extent, .allocation = &this_call_stack()},
              .block = whole.block,
              .whole = {whole.address, whole.block->size}};
  if (asan_ != nullptr) asan_->open(entry.whole);
  settings_.zero_init ? device_.fill(extent, std::byte{0}, queue)
                      : painter_.paint(extent, kNewByte, queue);
  for (const Extent guard : {entry.front(), entry.back()}) {
    painter_.paint(guard, kGuardByte, queue);
    if (asan_ != nullptr) asan_->close_behind(guard, queue);
  }
  const Fence painted = queue.cover();
  entry.work.add(painted);
  core().set_fence(*whole.block, painted);
  const LockGuard lock(mutex_);
  live_.emplace(extent.address, std::move(entry));
  live_front_guard_bytes_ += front;
  allocating.dismiss();
  return {extent.address, whole.block};
}

void DebugAdaptor::deallocate(Allocation allocation, Timeline& queue) {
  hold(allocation.address, queue);
  logging_failure("checking freed blocks", [&] { catch_up(); });
}

// The block counts as free from now on, but is in no free list until `release_first`.
void DebugAdaptor::hold(Address address, Timeline& queue) {
  QueueCache& cache = core().cache_of(queue);
  const CallStack& stack = this_call_stack();
  Entries freed;
  const ReaderGuard freeing(freeing_);
  LockGuard lock(mutex_);
  const bool has_memory = !is_paused_;
  Entry* const live = live_entry(address);
  if (live == nullptr) throw_already_free(address);
  Entry& entry = freed.emplace_back(*live);
  entry.record.free = &stack;
  if (!has_memory) entry.are_guards_ignored = true;
  history_.add(entry.record);
  // From here on another thread's free is a double free.
  live->record.free = &stack;
  lock.unlock();
  ScopeGuard claiming([&] {
    if (asan_ != nullptr) asan_->open(entry.record.extent);
    const LockGuard relock(mutex_);
    live->record.free = nullptr;
  });

  // In queue order, so that the queue's next command cannot write unseen. But the owner of external
  // memory waits only for the work that it knows of.
  entry.is_poisoned =
      has_memory && !is_external_ && core().metadata().follows_all_work(*entry.block, queue);
  if (entry.is_poisoned) {
    painter_.paint(entry.record.extent, kFreedByte, queue);
    if (asan_ != nullptr) asan_->close_behind(entry.record.extent, queue);
  }
  entry.work = core().metadata().fence_all_work(*entry.block, queue);
  claiming.dismiss();
  if (asan_ != nullptr && !entry.is_poisoned) asan_->close(entry.record.extent, entry.work);

  lock.lock();
  core().count_free(*entry.block, cache);
  live_.erase(address);
  live_front_guard_bytes_ -= entry.front().size;
  held_bytes_ += entry.whole.size;
  pending_.splice(pending_.end(), freed);
  if (entry.is_idle()) progress_seen_.reset();
  logging_failure("freeing a block", [&] {
    assume_held(mutex_);
    awaited_.add(entry.work);
  });
}

void DebugAdaptor::catch_up() {
  sweep(settings_.quarantine);
  if (!core().blocks_to_trim()) core().mapper().release_retired();
  if (asan_ != nullptr) asan_->catch_up();
}

Trimmed DebugAdaptor::trim(std::size_t bytes) {
  const std::size_t held = empty_quarantine();
  Trimmed trimmed = below().trim(bytes);
  // One held block can keep all the idle pages around it.
  if (held != 0) {
    trimmed.pending_bytes =
        std::max(held, less_or_zero(core().quota().reserved(), core().allocated_bytes()));
  }
  return trimmed;
}

void DebugAdaptor::poll(DeviceEvent device_event) {
  LockGuard lock(mutex_);
  awaited_.drop_finished();
  const FenceSet awaited = awaited_;
  lock.unlock();
  engine::poll(awaited, device_event);
}

void DebugAdaptor::examine(const std::function<void(Findings&)>& checks) {
  poll(DeviceEvent::kIfHarmless);
  Findings findings;
  const ScopeGuard gathering([&] { findings.log(); });
  const LockGuard lock(mutex_);
  if (is_paused_) return release_held();
  if (!held_up_.is_finished()) return;
  try {
    check_finished(findings);
    checks(findings);
  } catch (const SideQueue::HeldUp& delay) {
    held_up_ = delay.work;
    awaited_.add(held_up_);
  }
}

void DebugAdaptor::sweep(std::size_t kept_bytes) {
  examine([&](Findings& findings) {
    assume_held(mutex_);
    while (quarantined_bytes_ > kept_bytes) {
      check_poison(quarantine_.front(), findings);
      release_first(quarantine_);
    }
  });
}

std::size_t DebugAdaptor::empty_quarantine() {
  poll(DeviceEvent::kNeeded);
  sweep(0);
  const LockGuard lock(mutex_);
  return held_bytes_;
}

bool DebugAdaptor::release_quarantine(int failures) {
  if (failures > kMaxFailures) return false;
  LockGuard lock(mutex_);
  const std::size_t held = held_bytes_;
  lock.unlock();
  const std::size_t left = empty_quarantine();
  if (left != 0 && (left == held || failures > 1)) await_pending();
  // Even with nothing held, another thread may have emptied it since the allocation failed.
  return held != 0 || left != 0 || failures == 1;
}

void DebugAdaptor::await_pending() {
  LockGuard lock(mutex_);
  FenceSet awaited = awaited_;
  lock.unlock();
  PollDeadline deadline(device_.backend().queues(), settings_.max_wait);
  for (awaited.drop_finished(); !awaited.empty() && deadline.pause(); awaited.drop_finished()) {
    throw_if_interrupted();
    poll(DeviceEvent::kNeeded);
  }
  sweep(0);
  // The work may be waiting for this very allocation, which the pool can serve in queue order.
  lock.lock();
  if (!awaited.empty() || !held_up_.is_finished()) release_unchecked();
}

void DebugAdaptor::release_unchecked() {
  if (held_bytes_ != 0 && !std::exchange(has_released_unchecked_, true)) {
    log_failure("debug", std::runtime_error(fmt::format(
                             "a pool of {} is short of memory, so freed blocks whose work outlasts "
                             "max_wait are reused unchecked",
                             memory_name_)));
  }
  release_held();
}

void DebugAdaptor::release_held() {
  while (!pending_.empty()) release_first(pending_);
  while (!quarantine_.empty()) release_first(quarantine_);
}

void DebugAdaptor::release_first(Entries& entries) {
  Entry& entry = entries.front();
  entry.work.add(held_up_);
  below().release(*entry.block, entry.work);
  if (&entries == &quarantine_) quarantined_bytes_ -= entry.whole.size;
  held_bytes_ -= entry.whole.size;
  entries.pop_front();
}

void DebugAdaptor::check_finished(Findings& findings) {
  const std::uint64_t progress = device_.family().progress();
  if (progress_seen_ == progress) return;
  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto entry = next++;
    if (!entry->is_idle()) continue;
    check_guards(*entry, findings);
    if (!entry->is_poisoned && settings_.quarantine != 0) {
      unpoisoned(entry->whole, [&] { painter_.paint_idle(entry->record.extent, kFreedByte); });
      entry->is_poisoned = true;
    }
    entry->work = {};
    quarantined_bytes_ += entry->whole.size;
    // One that cannot stay is not to push out all the others.
    const bool fits = entry->whole.size <= settings_.quarantine;
    quarantine_.splice(fits ? quarantine_.end() : quarantine_.begin(), pending_, entry);
  }
  progress_seen_ = progress;
}

void DebugAdaptor::check_guards(Entry& entry, Findings& findings) {
  if (entry.are_guards_ignored) return;
  for (const auto& [guard, fault] : {std::pair(entry.front(), Findings::Fault::kUnderrun),
                                     std::pair(entry.back(), Findings::Fault::kOverrun)}) {
    std::optional<Painter::Damage> damage;
    unpoisoned(entry.record.free != nullptr ? entry.whole : guard,
               [&, memory = guard] { damage = painter_.find_damage(memory, kGuardByte); });
    if (!damage) continue;
    findings.add(fault, entry.record, *damage);
    entry.are_guards_ignored = true;
  }
}

void DebugAdaptor::check_poison(Entry& entry, Findings& findings) {
  if (!entry.is_poisoned || settings_.quarantine == 0) return;
  std::optional<Painter::Damage> damage;
  unpoisoned(entry.whole, [&] { damage = painter_.find_damage(entry.record.extent, kFreedByte); });
  if (!damage) return;
  findings.add(Findings::Fault::kWriteAfterFree, entry.record, *damage);
  entry.is_poisoned = false;
}

// The sanitizer intercepts memset and memcmp, even in code that it has not instrumented.
void DebugAdaptor::unpoisoned(Extent memory, const std::function<void()>& call) {
  if (asan_ == nullptr) return call();
  asan_->open(memory);
  const ScopeGuard opening([&] { asan_->close(memory, {}); });
  call();
}

void DebugAdaptor::check_all() {
  examine([&](Findings& findings) {
    assume_held(mutex_);
    for (Entry& entry : quarantine_) check_poison(entry, findings);
    for (auto& [address, entry] : live_) {
      if (entry.record.free == nullptr && entry.is_idle()) check_guards(entry, findings);
    }
  });
}

void DebugAdaptor::pause() {
  check_all();
  const LockGuard freeing(freeing_);
  const LockGuard lock(mutex_);
  release_held();
  is_paused_ = true;
}

void DebugAdaptor::resume(bool is_zeroed) noexcept {
  const LockGuard freeing(freeing_);
  const LockGuard lock(mutex_);
  is_paused_ = false;
  if (!is_zeroed) return;
  for (auto& [address, live] : live_) {
    if (std::exchange(live.are_guards_ignored, true)) continue;
    logging_failure("painting guards", [&, &entry = live] {
      for (const Extent guard : {entry.front(), entry.back()})
        painter_.paint_idle(guard, kGuardByte);
      entry.are_guards_ignored = false;
    });
  }
}

void DebugAdaptor::report_leaks(std::string_view occasion) {
  Findings findings;
  LockGuard lock(mutex_);
  for (auto& [address, entry] : live_) {
    if (entry.record.free != nullptr) continue;
    if (std::exchange(entry.needs_leak_report, false)) findings.add_leak(entry.record);
  }
  lock.unlock();
  findings.log(fmt::format("in a pool of {} {}", memory_name_, occasion));
}

DebugAdaptor::Entry* DebugAdaptor::live_entry(Address address) {
  const auto found = live_.find(address);
  return found != live_.end() && found->second.record.free == nullptr ? &found->second : nullptr;
}

const DebugAdaptor::Entry* DebugAdaptor::entry_guarded_from(Address start) const {
  const auto found = live_.upper_bound(start);
  return found != live_.end() && found->second.whole.address == start ? &found->second : nullptr;
}

Block* DebugAdaptor::find(Address address) {
  const LockGuard lock(mutex_);
  const Entry* const entry = live_entry(address);
  return entry != nullptr ? entry->block : nullptr;
}

std::optional<Extent> DebugAdaptor::find_containing(Address address) {
  const std::optional<Extent> whole = below().find_containing(address);
  const LockGuard lock(mutex_);
  const Entry* const entry = whole ? entry_guarded_from(whole->address) : nullptr;
  if (entry == nullptr || entry->record.free != nullptr) return std::nullopt;
  return entry->record.extent;
}

void DebugAdaptor::set_tag(Allocation allocation, std::string_view tag) {
  below().set_tag(allocation, tag);
  const LockGuard lock(mutex_);
  if (Entry* const entry = live_entry(allocation.address)) entry->record.tag = tag;
}

void DebugAdaptor::excuse_from_leaks(Address address) {
  const LockGuard lock(mutex_);
  if (Entry* const entry = live_entry(address)) entry->needs_leak_report = false;
}

// These two name the functions after the lock has gone, since that takes the loader's.
void DebugAdaptor::reject_if_freed(Address address) {
  LockGuard lock(mutex_);
  const AllocationRecord* const known = history_.find(address);
  if (known == nullptr) return;
  const AllocationRecord freed = *known;
  lock.unlock();
  throw_already_free(address, describe_stacks(freed));
}

std::string DebugAdaptor::describe_stacks_of(Address live_block) {
  LockGuard lock(mutex_);
  const Entry* const entry = live_entry(live_block);
  if (entry == nullptr) return {};
  const AllocationRecord live = entry->record;
  lock.unlock();
  return describe_stacks(live);
}

// Like the padding that aligns an unpooled block, a front guard is no part of its block.
void DebugAdaptor::inspect(HeapSnapshot& snapshot) {
  const LockGuard lock(mutex_);
  below().inspect(snapshot);
  snapshot.stats.allocated_bytes =
      less_or_zero(snapshot.stats.allocated_bytes, live_front_guard_bytes_);
  for (std::size_t index = snapshot.items.size(); index-- > 0;) {
    Extent& extent = snapshot.items[index].extent;
    const Entry* const entry = entry_guarded_from(extent.address);
    if (entry == nullptr) continue;
    extent = {entry->record.extent.address, extent.size - entry->front().size};
    snapshot.add_free(entry->front());
  }
  for (const Entries* const entries : {&pending_, &quarantine_}) {
    for (const Entry& entry : *entries)
      snapshot.add_free(entry.whole, entry.work.any_unfinished(), entry.block);
  }
}

}  // namespace streampool::engine
