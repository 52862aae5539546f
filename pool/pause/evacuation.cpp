#include "pool/pause/evacuation.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "pool/base/scope_guard.hpp"
#include "pool/provider/commands.hpp"

namespace streampool::engine {
namespace {

/// The first run's mapping and the last one's unmapping overlap no copy, so runs are short.
constexpr std::size_t kRunBytes = 64 * kMiB;
/// Enough that the link stays busy while the driver is slow to take a run back.
constexpr std::size_t kRunsInFlight = 16;

}  // namespace

Evacuation::~Evacuation() {
  logging_failure("dropping a pool", [&] {
    if (queue_) backend_.queues().destroy_queue(*queue_);
  });
}

void Evacuation::begin(PauseMode mode, LiveSpans spans) noexcept {
  mode_ = mode;
  spans_ = std::move(spans);
  evacuated_end_ = 0;
}

void Evacuation::unsettle() {
  if (!queue_) queue_ = backend_.queues().create_queue();
  is_settled_ = false;
  mapper_.set_frozen(true);
}

void Evacuation::settle() {
  if (is_settled_) return;
  backend_.queues().synchronize(*queue_);
  is_settled_ = true;
  mapper_.set_frozen(false);
}

void Evacuation::leave() {
  settle();
  unsettle();
  mapper_.with_pages([&](PageHeap& pages) { vacate_all(pages); });
  // Each copy's event has finished.
  is_settled_ = true;
  mapper_.set_frozen(false);
}

void Evacuation::vacate_all(PageHeap& pages) {
  QueueProvider& queues = backend_.queues();
  const std::vector<Extent> runs = pages.backed_runs(kRunBytes);
  std::array<EventHandle, kRunsInFlight> events{};
  const ScopeGuard recording([&] {
    for (const EventHandle event : events) {
      if (event != EventHandle::kNone) queues.destroy_event(event);
    }
  });
  const bool saves = mode_ == PauseMode::kKeep;
  const auto start_saving = [&](std::size_t index) {
    if (!saves || index >= runs.size()) return;
    const Address start = std::clamp(evacuated_end_, runs[index].address, runs[index].end());
    copy({start, runs[index].end() - start}, Direction::kToHost);
    EventHandle& event = events.at(index % kRunsInFlight);
    event = queues.record(*queue_, event);
  };

  for (std::size_t index = 0; index < kRunsInFlight; ++index) start_saving(index);
  pages.vacate_windows();
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (saves) queues.await(events.at(index % kRunsInFlight));
    start_saving(index + kRunsInFlight);
    evacuated_end_ = std::max(evacuated_end_, runs[index].end());
    pages.vacate(runs[index]);
  }
}

bool Evacuation::come_back() {
  unsettle();
  bool is_back = false;
  mapper_.with_pages([&](PageHeap& pages) { is_back = refill_all(pages); });
  settle();
  return is_back;
}

bool Evacuation::refill_all(PageHeap& pages) {
  if (!pages.has_room_to_refill()) return false;
  // A try that failed may have left some with memory, but no contents.
  for (const Extent run : pages.backed_runs(kRunBytes)) restore(run);
  for (const Extent run : pages.vacant_runs(kRunBytes)) {
    if (!pages.refill(run)) return false;
    restore(run);
  }
  return pages.refill_windows();
}

void Evacuation::restore(Extent run) {
  run.size = std::min(run.size, less_or_zero(evacuated_end_, run.address));
  if (mode_ == PauseMode::kKeep) return copy(run, Direction::kToDevice);
  spans_.for_each_in(run, [&](Extent span, std::size_t /*offset*/) {
    fill_with(std::byte{0}, backend_, *queue_, span);
  });
}

void Evacuation::copy(Extent run, Direction direction) {
  CommandProvider& commands = commands_of(backend_);
  spans_.for_each_in(run, [&](Extent span, std::size_t offset) {
    Address next = span.address;
    host_copy_.for_each_part(offset, span.size, [&](Extent part) {
      direction == Direction::kToHost ? commands.copy(*queue_, part.address, next, part.size)
                                      : commands.copy(*queue_, next, part.address, part.size);
      next += part.size;
    });
  });
}

}  // namespace streampool::engine
