#include "src/trace/measure.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "src/trace/allocator.hpp"
#include "src/trace/player.hpp"

namespace streampool::trace {
namespace {

DriverCost sum_of(std::span<const DriverCost> costs) {
  DriverCost sum;
  for (const DriverCost& cost : costs) {
    sum.calls += cost.calls;
    sum.estimated_time += cost.estimated_time;
  }
  return sum;
}

/// Reads a pool between the stretches of a replay.
class Meter {
 public:
  Meter(const Trace& trace, const Pool& pool) : trace_(trace), pool_(pool) {}

  void note_quarter() { add_latest(measurement_.quarters); }

  void note_pass(int pass) {
    if (pass == 1) note_quarter();
    add_latest(measurement_.passes);
    const PoolStats stats = pool_.stats();
    if (pass == 1 || !trace_.is_recording) {
      measurement_.peak_reserved_bytes = stats.peak_reserved_bytes;
      measurement_.peak_overflow_bytes = pool_.overflow_stats().peak_reserved_bytes;
    }
    measurement_.waits = stats.waits;
  }

  Measurement finish(ReplayTimes times) {
    measurement_.times = times;
    return measurement_;
  }

 private:
  void add_latest(std::vector<DriverCost>& costs) const {
    costs.push_back(driver_cost(pool_) - sum_of(costs));
  }

  const Trace& trace_;
  const Pool& pool_;
  Measurement measurement_;
};

}  // namespace

std::string_view to_string(DyingDown when) {
  constexpr std::array kNames{"in_first_pass", "on_repeating", "never"};
  return kNames.at(static_cast<std::size_t>(when));
}

DriverCost Measurement::of_all_passes() const { return sum_of(passes); }

DriverCost Measurement::of_warm_passes() const {
  return sum_of(std::span(passes).last(passes.size() / 2));
}

std::chrono::nanoseconds Measurement::estimated_time_of(int count) const {
  const std::chrono::nanoseconds each = of_warm_passes().estimated_time / (std::ssize(passes) / 2);
  return of_all_passes().estimated_time + (each * (count - std::ssize(passes)));
}

DyingDown Measurement::dying_down() const {
  constexpr std::uint64_t kNegligibleShare = 20;
  const std::uint64_t first = passes.front().calls;
  const std::uint64_t warm = of_warm_passes().calls / (passes.size() / 2);
  if (warm > first / kNegligibleShare) return DyingDown::never;
  const std::uint64_t late = sum_of(std::span(quarters).last(2)).calls;
  return die_down_within_pass(late, first) ? DyingDown::in_first_pass : DyingDown::on_repeating;
}

Measurement measure(const Trace& trace, const Pool& pool) {
  if (trace.is_recording || !std::ranges::all_of(trace.operations, is_alloc_or_free))
    return measure_with_player(trace, pool);
  std::vector<Queue> queues;
  while (queues.size() < trace.queue_count) queues.emplace_back(pool.device());
  const PoolAllocator allocator(pool, queues);
  Meter meter(trace, pool);
  return meter.finish(replay(
      trace, allocator, queues, [&](int pass) { meter.note_pass(pass); },
      [&] { meter.note_quarter(); }));
}

Measurement measure_with_player(const Trace& trace, const Pool& pool) {
  // The last trims are those of the pool's end. They would make every pass a cold one.
  const Operation* const tail = trace.operations.data() + operations_through_last_alloc(trace);
  Player player(trace, pool);
  const auto play = [&](std::span<const Operation> operations) {
    for (const Operation& operation : operations) {
      if (operation.action != Action::trim || &operation < tail) player.apply(operation);
    }
  };
  Meter meter(trace, pool);
  const auto after_pass = [&](int pass) {
    player.rewind();
    meter.note_pass(pass);
  };
  return meter.finish(time_passes(trace, play, after_pass, [&] { meter.note_quarter(); }));
}

}  // namespace streampool::trace
