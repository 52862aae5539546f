#include "pool/debug/debugger.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/debug/exit_checks.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/device/side_queue.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {
namespace {

/// NaN in every floating-point format of 16 bits or more, so that a read of it spreads.
constexpr std::byte kNewByte{0xFF};
constexpr std::byte kFreedByte{0xDD};
constexpr std::byte kGuardByte{0xFD};

constexpr std::size_t kFreesRemembered = 100'000;
/// Other threads may refill the quarantine for ever.
constexpr int kMaxFailures = 64;
constexpr std::chrono::nanoseconds kLeastPatience = std::chrono::seconds(1);

std::string name_of_memory(const PoolContext& context) {
  constexpr std::array kKinds{"device", "host", "write_combined", "shared", "read_only_shared"};
  return fmt::format("{} memory on {}", kKinds.at(static_cast<std::size_t>(context.kind)),
                     context.device.backend().name());
}

}  // namespace

Debugger::Debugger(const PoolContext& context, const Settings& settings, AsanView* asan,
                   Release release)
    : device_(context.device),
      asan_(asan),
      release_(std::move(release)),
      memory_name_(name_of_memory(context)),
      quarantine_size_(settings.quarantine),
      max_wait_(settings.max_wait),
      is_zeroing_(settings.zero_init),
      is_on_loan_(context.loan.has_value()),
      painter_(device_, context.kind, std::max(max_wait_, kLeastPatience)) {
  // By then a loan's owner may have freed it.
  add_exit_checks(*this, is_on_loan_ ? nullptr : &device_.backend());
}

Debugger::~Debugger() {
  remove_exit_checks(*this);
  logging_failure("dropping a pool", [&] { report_leaks("as its device is dropped"); });
}

Fence Debugger::admit(Block& block, Address start, Extent extent, Timeline& queue) {
  Entry entry{.life = {.extent = extent, .allocation = &this_call_stack()},
              .block = &block,
              .whole = {start, block.size}};
  if (asan_ != nullptr) asan_->open(entry.whole);
  is_zeroing_ ? device_.fill(extent, std::byte{0}, queue) : painter_.paint(extent, kNewByte, queue);
  for (const Extent guard : {entry.front(), entry.back()}) {
    painter_.paint(guard, kGuardByte, queue);
    if (asan_ != nullptr) asan_->close_behind(guard, queue);
  }
  const Fence painted = queue.cover();
  entry.work.add(painted);
  const std::lock_guard lock(mutex_);
  live_.emplace(extent.address, std::move(entry));
  live_front_guard_bytes_ += extent.address - start;
  return painted;
}

bool Debugger::hold(Address address, Timeline* last_user, const std::function<FenceSet()>& retire) {
  const CallStack& stack = this_call_stack();
  Entries freed;
  std::unique_lock lock(mutex_);
  Entry* const live = live_entry(address);
  if (live == nullptr) return false;
  Entry& entry = freed.emplace_back(*live);
  entry.life.free = &stack;
  remember(entry.life);
  // From here on another thread's free is a double free.
  live->life.free = &stack;
  lock.unlock();
  ScopeGuard claiming([&] {
    if (asan_ != nullptr) asan_->open(entry.life.extent);
    const std::lock_guard relock(mutex_);
    live->life.free = nullptr;
  });

  // In queue order, so that the queue's next command cannot write unseen. But a loan's owner waits
  // only for the work that it knows of.
  entry.is_poisoned = last_user != nullptr && !is_on_loan_;
  if (entry.is_poisoned) {
    painter_.paint(entry.life.extent, kFreedByte, *last_user);
    if (asan_ != nullptr) asan_->close_behind(entry.life.extent, *last_user);
  }
  entry.work = retire();
  claiming.dismiss();
  if (asan_ != nullptr && !entry.is_poisoned) asan_->close(entry.life.extent, entry.work);

  lock.lock();
  live_.erase(address);
  live_front_guard_bytes_ -= entry.front().size;
  held_bytes_ += entry.whole.size;
  pending_.splice(pending_.end(), freed);
  if (entry.is_idle()) progress_seen_.reset();
  logging_failure("freeing a block", [&] {
    for (const Fence fence : entry.work) awaited_.add(fence);
  });
  return true;
}

void Debugger::remember(const AllocationRecord& freed) {
  history_.push_back(freed);
  last_freed_[freed.extent.address] = &history_.back();
  if (history_.size() <= kFreesRemembered) return;
  const auto oldest = last_freed_.find(history_.front().extent.address);
  if (oldest != last_freed_.end() && oldest->second == &history_.front()) last_freed_.erase(oldest);
  history_.pop_front();
}

void Debugger::poll(bool is_urgent) {
  std::unique_lock lock(mutex_);
  awaited_.drop_finished();
  const FenceSet awaited = awaited_;
  lock.unlock();
  for (const auto& [timeline, epoch] : awaited) {
    timeline->close_late(epoch, is_urgent ? DeviceEvent::kNeeded : DeviceEvent::kIfHarmless);
    timeline->poll();
  }
}

void Debugger::examine(const std::function<void(Findings&)>& checks) {
  poll(/*is_urgent=*/false);
  Findings findings;
  const ScopeGuard gathering([&] { findings.log(); });
  const std::lock_guard lock(mutex_);
  if (!held_up_.is_finished()) return;
  try {
    check_finished(findings);
    checks(findings);
  } catch (const SideQueue::HeldUp& delay) {
    held_up_ = delay.work;
    awaited_.add(held_up_);
  }
}

void Debugger::sweep(std::size_t kept_bytes) {
  examine([&](Findings& findings) {
    while (quarantined_bytes_ > kept_bytes) {
      check_poison(quarantine_.front(), findings);
      release_first(quarantine_);
    }
  });
}

std::size_t Debugger::empty_quarantine() {
  poll(/*is_urgent=*/true);
  sweep(0);
  const std::lock_guard lock(mutex_);
  return held_bytes_;
}

bool Debugger::give_way(int failures) {
  if (failures > kMaxFailures) return false;
  std::unique_lock lock(mutex_);
  const std::size_t held = held_bytes_;
  lock.unlock();
  const std::size_t left = empty_quarantine();
  if (left != 0 && (left == held || failures > 1)) await_pending();
  // Even with nothing held, another thread may have emptied it since the allocation failed.
  return held != 0 || left != 0 || failures == 1;
}

void Debugger::await_pending() {
  std::unique_lock lock(mutex_);
  FenceSet awaited = awaited_;
  lock.unlock();
  PollDeadline deadline(device_.backend().queues(), max_wait_);
  for (awaited.drop_finished(); !awaited.empty() && deadline.pause(); awaited.drop_finished()) {
    poll(/*is_urgent=*/true);
  }
  sweep(0);
  // The work may be waiting for this very allocation, which the pool can serve in queue order.
  lock.lock();
  if (!awaited.empty() || !held_up_.is_finished()) release_unchecked();
}

void Debugger::release_unchecked() {
  if (held_bytes_ != 0 && !std::exchange(has_released_unchecked_, true)) {
    log_failure("debug", std::runtime_error(fmt::format(
                             "a pool of {} is short of memory, so freed blocks whose work outlasts "
                             "max_wait are reused unchecked",
                             memory_name_)));
  }
  while (!pending_.empty()) release_first(pending_);
  while (!quarantine_.empty()) release_first(quarantine_);
}

void Debugger::release_first(Entries& entries) {
  Entry& entry = entries.front();
  entry.work.add(held_up_);
  release_(*entry.block, entry.work);
  if (&entries == &quarantine_) quarantined_bytes_ -= entry.whole.size;
  held_bytes_ -= entry.whole.size;
  entries.pop_front();
}

void Debugger::check_finished(Findings& findings) {
  const std::uint64_t progress = device_.family().progress();
  if (progress_seen_ == progress) return;
  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto entry = next++;
    if (!entry->is_idle()) continue;
    check_guards(*entry, findings);
    if (!entry->is_poisoned && quarantine_size_ != 0) {
      touching(entry->whole, [&] { painter_.paint_idle(entry->life.extent, kFreedByte); });
      entry->is_poisoned = true;
    }
    entry->work = {};
    quarantined_bytes_ += entry->whole.size;
    // One that cannot stay is not to push out all the others.
    const bool fits = entry->whole.size <= quarantine_size_;
    quarantine_.splice(fits ? quarantine_.end() : quarantine_.begin(), pending_, entry);
  }
  progress_seen_ = progress;
}

void Debugger::check_guards(Entry& entry, Findings& findings) {
  if (entry.is_damage_reported) return;
  for (const auto& [guard, fault] : {std::pair(entry.front(), Findings::Fault::kUnderrun),
                                     std::pair(entry.back(), Findings::Fault::kOverrun)}) {
    std::optional<Painter::Damage> damage;
    touching(entry.life.free != nullptr ? entry.whole : guard,
             [&, memory = guard] { damage = painter_.find_damage(memory, kGuardByte); });
    if (!damage) continue;
    findings.add(fault, entry.life, *damage);
    entry.is_damage_reported = true;
  }
}

void Debugger::check_poison(Entry& entry, Findings& findings) {
  if (!entry.is_poisoned || quarantine_size_ == 0) return;
  std::optional<Painter::Damage> damage;
  touching(entry.whole, [&] { damage = painter_.find_damage(entry.life.extent, kFreedByte); });
  if (!damage) return;
  findings.add(Findings::Fault::kWriteAfterFree, entry.life, *damage);
  entry.is_poisoned = false;
}

// The sanitizer intercepts memset and memcmp, even in code that it has not instrumented.
void Debugger::touching(Extent memory, const std::function<void()>& call) {
  if (asan_ == nullptr) return call();
  asan_->open(memory);
  const ScopeGuard opening([&] { asan_->close(memory, {}); });
  call();
}

void Debugger::check_all() {
  examine([&](Findings& findings) {
    for (Entry& entry : quarantine_) check_poison(entry, findings);
    for (auto& [address, entry] : live_) {
      if (entry.life.free == nullptr && entry.is_idle()) check_guards(entry, findings);
    }
  });
}

void Debugger::report_leaks(std::string_view occasion) {
  Findings findings;
  std::unique_lock lock(mutex_);
  for (auto& [address, entry] : live_) {
    if (entry.life.free != nullptr) continue;
    if (std::exchange(entry.needs_leak_report, false)) findings.add_leak(entry.life);
  }
  lock.unlock();
  findings.log(fmt::format("in a pool of {} {}", memory_name_, occasion));
}

Debugger::Entry* Debugger::live_entry(Address address) {
  const auto found = live_.find(address);
  return found != live_.end() && found->second.life.free == nullptr ? &found->second : nullptr;
}

Block* Debugger::find_live(Address address) {
  const std::lock_guard lock(mutex_);
  const Entry* const entry = live_entry(address);
  return entry != nullptr ? entry->block : nullptr;
}

std::optional<Extent> Debugger::inside(Address start) {
  const std::lock_guard lock(mutex_);
  const std::size_t guard = front_guard_at(start);
  const Entry* const entry = guard != 0 ? live_entry(start + guard) : nullptr;
  return entry != nullptr ? std::optional(entry->life.extent) : std::nullopt;
}

std::size_t Debugger::front_guard_at(Address start) const {
  const auto found = live_.upper_bound(start);
  return found != live_.end() && found->second.whole.address == start ? found->first - start : 0;
}

void Debugger::set_tag(Address address, std::string_view tag) {
  const std::lock_guard lock(mutex_);
  if (Entry* const entry = live_entry(address)) entry->life.tag = tag;
}

void Debugger::excuse_from_leaks(Address address) {
  const std::lock_guard lock(mutex_);
  if (Entry* const entry = live_entry(address)) entry->needs_leak_report = false;
}

std::optional<AllocationRecord> Debugger::record_of(Address address) {
  const std::lock_guard lock(mutex_);
  if (const Entry* const entry = live_entry(address)) return entry->life;
  const auto freed = last_freed_.find(address);
  return freed != last_freed_.end() ? std::optional(*freed->second) : std::nullopt;
}

void Debugger::for_each_held(const std::function<void(const Block&, Fence)>& visit) const {
  for (const Entries* const entries : {&pending_, &quarantine_}) {
    for (const Entry& entry : *entries) visit(*entry.block, entry.work.any_unfinished());
  }
}

}  // namespace streampool::engine
