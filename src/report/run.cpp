#include "src/report/run.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "src/base/access.hpp"
#include "src/report/moments.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/trace/player.hpp"
#include "src/trace/replay.hpp"
#include "src/trace/simulation.hpp"
#include "streampool/error.hpp"

namespace streampool::report {
namespace {

using trace::Action;

/// Pool::stats visits each queue's lists, and the free blocks: about one beside each live block.
std::size_t affordable_readings(const trace::Trace& trace) {
  constexpr std::size_t kVisits = 200'000'000;
  constexpr std::size_t kListsOfQueue = 40;
  return std::max(kMaxColumns,
                  kVisits / (trace.slot_count + (kListsOfQueue * (trace.queue_count + 1))));
}

/// Follows a pool from one operation to the next, and keeps the extremes of each column.
class Gauge {
 public:
  Gauge(const Pool& pool, std::vector<Column>& columns)
      : pool_(pool), device_(pool.device()), columns_(columns) {}

  void note(const trace::Operation& operation, bool pending_may_peak) {
    if (operation.action == Action::alloc) live_ += operation.bytes;
    if (operation.action == Action::free) live_ -= operation.bytes;
    if (!open_) open_ = Column{.least_live = live_};
    open_->least_live = std::min(open_->least_live, live_);
    open_->live = std::max(open_->live, live_);
    // Unlike Pool::stats, this takes constant time.
    const MemoryInfo memory = device_.memory_info();
    open_->reserved = std::max(open_->reserved, memory.total_bytes - memory.free_bytes);
    if (pending_may_peak) read_stats();
  }

  void ignore_pending() { counts_pending_ = false; }

  void close_column(std::size_t end) {
    if (!open_) return;
    read_stats();
    open_->end = end;
    open_->estimated_driver_ns = trace::estimated_driver_time(device_).count();
    columns_.push_back(*open_);
    open_.reset();
  }

 private:
  void read_stats() {
    const PoolStats stats = pool_.stats();
    if (counts_pending_) open_->pending = std::max(open_->pending, stats.pending_bytes);
    open_->driver_calls = stats.driver_calls;
    // The pool may have grown and shrunk again within one operation.
    if (stats.peak_reserved_bytes > peak_reserved_) {
      peak_reserved_ = stats.peak_reserved_bytes;
      open_->reserved = std::max(open_->reserved, peak_reserved_);
    }
  }

  Pool pool_;
  Device device_;
  std::vector<Column>& columns_;
  std::optional<Column> open_;
  std::uint64_t live_ = 0;
  std::uint64_t peak_reserved_ = 0;
  bool counts_pending_ = true;
};

/// The operations done when the late calls begin to count, and when they stop.
std::pair<std::size_t, std::size_t> late_stretch(const trace::Trace& trace) {
  const std::span tail = std::span(trace.operations).subspan(operations_through_last_alloc(trace));
  const auto last_trims = std::ranges::find(tail, Action::trim, &trace::Operation::action);
  const std::size_t end = trace.operations.size() - (tail.end() - last_trims);
  return {std::min(operations_through_quarter(trace, 2), end), end};
}

void merge_pairs(std::vector<Column>& columns) {
  static_assert(kMaxColumns % 2 == 0);
  for (std::size_t pair = 0; pair < columns.size() / 2; ++pair) {
    const Column& first = columns[2 * pair];
    const Column& second = columns[(2 * pair) + 1];
    columns[pair] = {.end = second.end,
                     .least_live = std::min(first.least_live, second.least_live),
                     .live = std::max(first.live, second.live),
                     .pending = std::max(first.pending, second.pending),
                     .reserved = std::max(first.reserved, second.reserved),
                     .driver_calls = second.driver_calls,
                     .estimated_driver_ns = second.estimated_driver_ns};
  }
  columns.resize(columns.size() / 2);
}

void map_heap(const trace::Trace& trace, const Pool& pool, Run& run) {
  run.heap = pool.snapshot();
  if (trace.sites.size() == 1 && trace.tags.empty()) return;
  engine::Pool& engine = detail::Access::state(pool)->engine();
  run.holders = detail::find_holders(std::array{&engine});
  run.block_sites.clear();
  if (trace.sites.size() == 1) return;
  for (const BlockInfo& block : run.heap.blocks) {
    const auto address = reinterpret_cast<engine::Address>(block.address);
    run.block_sites.push_back(block.state == BlockState::live ? engine.call_site_of(address)
                                                              : no_call_site);
  }
}

}  // namespace

std::uint64_t Run::peak(std::uint64_t Column::*series) const {
  std::uint64_t most = 0;
  for (const Column& column : columns) most = std::max(most, column.*series);
  return most;
}

Run observe(const trace::Trace& trace, const Pool& pool) {
  Run run = {.operations = trace.operations.size(),
             .device_bytes = pool.device().memory_info().total_bytes,
             .queues_hold_work = trace.is_recording,
             .is_pending_sampled = count_runs_of_frees(trace) > affordable_readings(trace),
             .heap_operation = fullest_moment(trace)};
  if (const std::vector failures = trace::failed_requests(trace); !failures.empty()) {
    run.failure = failures.back();
    run.failure_count = failures.size();
    run.heap_operation = failures.back().operation;
  }
  const std::vector<bool> pending_may_peak = pending_peaks(trace, affordable_readings(trace));
  trace::Player player(trace, pool);
  player.keep_call_sites();
  for (std::size_t queue = 0; queue < trace.queue_count; ++queue) {
    run.queue_labels[player.queues()[queue].native()] = trace.queue_labels[queue];
  }

  Gauge gauge(pool, run.columns);
  const auto [late_start, late_end] = late_stretch(trace);
  // A program that dies of the failure frees everything at once, which would dwarf all before it.
  const bool ends_in_failure =
      run.failure && run.failure->operation >= operations_through_last_alloc(trace);
  std::uint64_t early_calls = 0;
  std::size_t done = 0;
  std::size_t width = 1;
  try {
    for (const trace::Operation& operation : trace.operations) {
      player.apply(operation);
      gauge.note(operation, pending_may_peak[done]);
      if (++done == run.heap_operation) map_heap(trace, pool, run);
      if (done == run.heap_operation && ends_in_failure) gauge.ignore_pending();
      if (done == late_start) early_calls = pool.stats().driver_calls;
      if (done == late_end) run.late_driver_calls = pool.stats().driver_calls - early_calls;
      if (done % width == 0) gauge.close_column(done);
      // Columns widen as the run goes on, since it may end at any operation.
      if (run.columns.size() == kMaxColumns && done < run.operations) {
        merge_pairs(run.columns);
        width *= 2;
      }
    }
  } catch (const OutOfMemory& error) {
    run.out_of_memory = error.what();
    run.failure.reset();
    map_heap(trace, pool, run);
    run.heap_operation = done;
  }
  gauge.close_column(done);
  run.estimated_driver_time = trace::estimated_driver_time(pool.device());
  run.overflow = pool.overflow_stats();
  run.last = pool.snapshot(SnapshotDetail::counts);
  return run;
}

}  // namespace streampool::report
