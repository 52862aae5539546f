#include "test/level_zero/driver/engines.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <thread>

#include "test/level_zero/driver/faults.hpp"

namespace streampool::test::ze {
namespace {

using Kind = Command::Kind;
using Position = std::list<Command>::iterator;

// No command ever blocks a thread, so two serve any number of lists.
constexpr int kThreads = 2;
// An out-of-order list holds back work on memory that nothing waits for, so that later commands
// have the time to overtake it.
constexpr auto kHoldBack = std::chrono::milliseconds(2);

bool touches_memory(const Command& command) {
  return command.kind == Kind::kCopy || command.kind == Kind::kFill || command.kind == Kind::kHint;
}

// A barrier that has events to wait for does not wait for earlier commands.
bool follows_all(const Command& command) {
  return command.kind == Kind::kBarrier && command.waits.empty();
}

bool precedes_all(const Command& command) {
  return command.kind == Kind::kBarrier || command.kind == Kind::kWait;
}

bool has_its_events(const Command& command) {
  return std::ranges::all_of(command.waits, [](const Event* event) { return event->is_signaled; });
}

bool is_wanted(const List& list, const Command& command) {
  return command.serial <= list.wanted_through ||
         (command.signal != nullptr && command.signal->is_wanted);
}

/// Takes the least expected order that is allowed: events first, then the newest work on memory.
/// Moves `retry` forward to when work that is held back falls due.
std::optional<Position> pick_out_of_order(List& list, Clock::time_point& retry) {
  std::optional<Position> newest;
  Clock::time_point due = Clock::time_point::max();
  for (auto command = list.pending.begin(); command != list.pending.end(); ++command) {
    if (has_its_events(*command) && (!follows_all(*command) || command == list.pending.begin())) {
      if (!touches_memory(*command)) return command;
      newest = command;
      due = std::min(due, is_wanted(list, *command) ? Clock::time_point::min()
                                                    : command->appended + kHoldBack);
    }
    if (precedes_all(*command)) break;
  }
  if (due <= Clock::now()) return newest;
  retry = std::min(retry, due);
  return std::nullopt;
}

std::optional<Position> pick(List& list, Clock::time_point& retry) {
  if (list.is_running || list.pending.empty() || is_lost(*list.device)) return std::nullopt;
  if (!list.is_in_order) return pick_out_of_order(list, retry);
  if (!has_its_events(list.pending.front())) return std::nullopt;
  return list.pending.begin();
}

void write_memory(const Command& command) {
  auto* target = static_cast<std::byte*>(command.target.pointer());
  const std::size_t size = command.target.size;
  if (command.kind == Kind::kCopy) {
    std::memcpy(target, command.source.pointer(), size);
    return;
  }
  std::memcpy(target, command.bytes.data(), command.bytes.size());
  for (std::size_t done = command.bytes.size(); done < size; done *= 2) {
    std::memcpy(target + done, target, std::min(done, size - done));
  }
}

void reset_event(const Command& reset) {
  for (const auto& [handle, list] : state().lists) {
    for (const Command& earlier : list.pending) {
      if (earlier.serial >= reset.serial) break;
      require(earlier.signal != reset.reset && std::ranges::count(earlier.waits, reset.reset) == 0,
              "a list resets an event before an earlier signal or wait has run");
    }
  }
  reset.reset->is_signaled = false;
  --reset.reset->resetters;
}

void run(List& list, Position command) {
  if (command->kind != Kind::kHint && command->target.size != 0) {
    list.is_running = true;
    wake_engines();
    state().mutex.unlock();
    write_memory(*command);
    state().mutex.lock();
    list.is_running = false;
  }
  for (Event* event : command->waits) --event->waiters;
  if (command->reset != nullptr) reset_event(*command);
  if (Event* event = command->signal) {
    require(!event->is_signaled, "a list signals an event whose reset has not run");
    event->is_signaled = true;
    event->is_wanted = false;
    --event->signalers;
  }
  list.pending.erase(command);
  state().work_finished.notify_all();
}

void serve() {
  const std::scoped_lock lock(state().mutex);
  for (;;) {
    bool has_run = false;
    Clock::time_point retry = Clock::time_point::max();
    // A list cannot be destroyed while its command runs, so the iterator stays valid.
    for (auto& [handle, list] : state().lists) {
      if (const std::optional<Position> command = pick(list, retry)) {
        run(list, *command);
        has_run = true;
      }
    }
    if (has_run) continue;
    if (retry == Clock::time_point::max()) {
      state().work_arrived.wait(state().mutex);
    } else {
      state().work_arrived.wait_until(state().mutex, retry);
    }
  }
}

}  // namespace

void submit(List& list, Command command) {
  for (static int threads = 0; threads < kThreads; ++threads) std::thread(serve).detach();
  command.serial = next_serial();
  command.appended = Clock::now();
  for (Event* event : command.waits) {
    ++event->waiters;
    event->is_wanted = !event->is_signaled;
  }
  if (command.signal != nullptr) ++command.signal->signalers;
  if (command.reset != nullptr) ++command.reset->resetters;
  if (follows_all(command)) list.wanted_through = command.serial;
  list.pending.push_back(std::move(command));
  if (is_lost(*list.device)) drop_lost_work();
  wake_engines();
}

void drop_lost_work() {
  state().work_finished.wait(state().mutex, [] {
    return std::ranges::none_of(state().lists, [](const auto& entry) {
      return entry.second.is_running && is_lost(*entry.second.device);
    });
  });
  for (auto& [handle, list] : state().lists) {
    if (!is_lost(*list.device)) continue;
    for (const Command& command : list.pending) {
      for (Event* event : command.waits) --event->waiters;
      if (command.reset != nullptr) --command.reset->resetters;
      if (command.signal == nullptr) continue;
      --command.signal->signalers;
      command.signal->is_doomed = true;
    }
    list.pending.clear();
  }
  state().work_finished.notify_all();
}

void wake_engines() { state().work_arrived.notify_one(); }

ze_result_t wait_until(std::uint64_t timeout, const std::function<bool()>& is_done) {
  constexpr std::chrono::nanoseconds kForever = std::chrono::hours(24 * 365);
  const std::chrono::nanoseconds limit(std::min<std::uint64_t>(timeout, kForever.count()));
  const bool has_ended =
      timeout == 0 ? is_done() : state().work_finished.wait_for(state().mutex, limit, is_done);
  return has_ended ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

ze_result_t drain(List& list, std::uint64_t timeout) {
  const std::uint64_t last = list.wanted_through = next_serial();
  if (!list.pending.empty()) wake_engines();
  ++list.host_waiters;
  const ze_result_t result = wait_until(
      timeout, [&] { return list.pending.empty() || list.pending.front().serial > last; });
  --list.host_waiters;
  return result;
}

bool is_in_use(Range range, const Device* device) {
  for (const auto& [handle, list] : state().lists) {
    if (device != nullptr && list.device->root != device->root) continue;
    for (const Command& command : list.pending) {
      if (command.target.overlaps(range) || command.source.overlaps(range)) return true;
    }
  }
  return false;
}

}  // namespace streampool::test::ze
