// Steps on queues, events and captures.
#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"
#include "test/oracle/machine.hpp"

namespace streampool::oracle {
namespace {

/// Whether the program made the stream, and has to destroy it.
bool owns_stream(const Lane& lane) {
  return lane.way != Way::kUsual && lane.way != Way::kPerThread;
}

}  // namespace

Slot<Lane>::Hold Machine::share_lane(std::size_t index) {
  Slot<Lane>::Hold lane = lanes_.at(index).share();
  if (lane != nullptr && !lane->queue) lane.reset();
  return lane;
}

Actor Machine::actor_of(const Lane& lane) {
  Actor actor = Order::kHost;
  oracle_.consult([&] { actor = oracle_.order.actor(lane.device, lane.native); });
  return actor;
}

engine::QueueProvider& Machine::driver_of(const Lane& lane) {
  return devices_.at(static_cast<std::size_t>(lane.device)).driver->queues();
}

void Machine::open_queue(const Step& step) {
  const Slot<Lane>::Hold lane = lanes_.at(step.queue).take();
  if (lane == nullptr) return;
  if (step.verb == Verb::kRewrap) {
    if (owns_stream(*lane)) wrap(*lane, step.way);
    return;
  }
  const std::optional<Device>& device = devices_.at(step.device).handle;
  if (lane->is_capturing || !device) return;
  close_queue(*lane);
  lane->device = static_cast<int>(step.device);
  if (step.way == Way::kUsual) {
    if (call([&] { lane->queue.emplace(*device); }) != Outcome::kDone) return;
    lane->native = std::bit_cast<engine::QueueHandle>(lane->queue->native());
  } else {
    lane->native =
        step.way == Way::kPerThread ? sim::Queues::kPerThread : driver_of(*lane).create_queue();
    wrap(*lane, step.way);
  }
}

void Machine::close_queue(Lane& lane) {
  // A framework's stream may be destroyed first.
  if (lane.way == Way::kFramework) driver_of(lane).destroy_queue(lane.native);
  if (lane.queue) call([&] { lane.queue.reset(); });
  if (owns_stream(lane) && lane.way != Way::kFramework) driver_of(lane).destroy_queue(lane.native);
  lane = {};
}

// A raw queue is what the C calls make of a stream.
void Machine::wrap(Lane& lane, Way way) {
  const Device& device = devices_.at(static_cast<std::size_t>(lane.device)).handle.value();
  lane.way = way == Way::kUsual ? Way::kWrapped : way;
  if (lane.queue) call([&] { lane.queue.reset(); });
  lane.framework = way == Way::kFramework ? ++framework_count_ : 0;
  void* const native = std::bit_cast<void*>(lane.native);
  call([&] {
    if (way == Way::kRaw) {
      lane.queue = detail::Access::handle<Queue>(std::make_shared<detail::QueueState>(
          detail::Access::state(device), detail::QueueKey{lane.native},
          detail::QueueState::QueueKind::kRaw));
    } else {
      lane.queue = way == Way::kFramework ? Queue::wrap_for_framework(device, native, "oracle")
                                          : Queue::wrap(device, native);
    }
  });
}

void Machine::use_event(const Step& step) {
  const auto slot = events_.at(step.other).take();
  if (slot == nullptr) return;
  std::optional<Event>& event = *slot;
  if (step.verb == Verb::kQuery) {
    if (event) call([&] { (void)event->is_finished(); });
    return;
  }
  const Slot<Lane>::Hold lane = share_lane(step.queue);
  if (lane == nullptr || lane->is_capturing) return;
  if (step.verb == Verb::kRecord) {
    call([&] { event = lane->queue->record(); });
  } else if (event) {
    call([&] { lane->queue->wait(*event); });
  }
}

void Machine::stall(const Step& step) {
  const auto would_hang = [](const DeviceRecord& device) {
    return device.simulated != nullptr && (device.simulated->memory().blocks_to_deallocate() ||
                                           device.simulated->queues().blocks_to_record_all());
  };
  if (is_spread_ || std::ranges::any_of(devices_, would_hang)) return;
  const Slot<Lane>::Hold lane = share_lane(step.queue);
  if (lane == nullptr || lane->is_capturing) return;
  if (gate_ == nullptr) gate_ = std::make_shared<bool>(false);
  sim::Queues& queues = devices_.at(static_cast<std::size_t>(lane->device)).simulated->queues();
  queues.submit_gate(lane->native, [gate = gate_] { return *gate; });
}

void Machine::resume() {
  if (gate_ != nullptr) *std::exchange(gate_, nullptr) = true;
}

void Machine::synchronize(const Step& step) {
  const Slot<Lane>::Hold lane = share_lane(step.queue);
  if (lane == nullptr || lane->is_capturing) return;
  resume();
  if (step.way != Way::kWholeDevice) return (void)call([&] { lane->queue->synchronize(); });
  const auto capturing = capturing_.share();
  if (capturing == nullptr || capturing->announcement) return;
  call([&] { lane->queue->device().synchronize(); });
}

void Machine::begin_capture(const Step& step) {
  const auto capturing = capturing_.take();
  if (capturing == nullptr || capturing->announcement) return;
  const Slot<Lane>::Hold lane = lanes_.at(step.queue).take();
  if (lane == nullptr || !lane->queue || lane->way == Way::kPerThread) return;
  if (call([&] { capturing->announcement.emplace(lane->queue->device()); }) != Outcome::kDone)
    return;
  oracle_.consult([&] {
    devices_.at(static_cast<std::size_t>(lane->device)).simulated->captures()->begin(lane->native);
    capturing->graph = oracle_.order.begin_capture(lane->device, lane->native);
  });
  lane->is_capturing = true;
  capturing->lanes = {step.queue};
}

void Machine::join(const Step& step) {
  const auto capturing = capturing_.take();
  if (capturing == nullptr) return;
  const Slot<Lane>::Hold lane = lanes_.at(step.queue).take();
  const Slot<Lane>::Hold awaited = share_lane(step.other);
  if (lane == nullptr || !lane->queue || lane->way == Way::kPerThread || awaited == nullptr ||
      !awaited->is_capturing || awaited->device != lane->device) {
    return;
  }
  engine::QueueProvider& driver = driver_of(*lane);
  const engine::EventHandle event = driver.record(awaited->native, engine::EventHandle::kNone);
  driver.wait(lane->native, event);
  driver.destroy_event(event);
  if (!std::exchange(lane->is_capturing, true)) capturing->lanes.push_back(step.queue);
}

void Machine::end_capture(const Step& step) {
  const auto capturing = capturing_.take();
  if (capturing == nullptr || !capturing->announcement) return;
  std::vector<Slot<Lane>::Hold> lanes;
  for (const std::size_t index : std::exchange(capturing->lanes, {})) {
    while (lanes.emplace_back(lanes_.at(index).take()) == nullptr) {
      lanes.pop_back();
      std::this_thread::yield();
    }
    lanes.back()->is_capturing = false;
  }
  const Lane& origin = *lanes.front();
  sim::Captures& captures =
      *devices_.at(static_cast<std::size_t>(origin.device)).simulated->captures();
  const auto end = [&] {
    const Running running = Running::oracle();
    if (step.way == Way::kAbandoned) captures.invalidate(origin.native);
    oracle_.consult([&] {
      if (step.way == Way::kAbandoned) oracle_.order.drop_graph(capturing->graph);
      oracle_.order.end_capture();
    });
    // Not under the oracle's lock, since a void graph goes at once, and calls the pool.
    std::shared_ptr<sim::Graph> graph = captures.end(origin.native);
    if (graph != nullptr) return (void)capturing->graphs.emplace_back(capturing->graph, graph);
    if (step.way != Way::kAbandoned) oracle_.report("the pool voided a capture");
  };
  call(end, {.is_freeing = true});
  lanes.clear();
  call([&] { capturing->announcement.reset(); });
  count(&Tally::graphs);
}

void Machine::drop_graph(const Step& step) {
  const auto capturing = capturing_.take();
  if (capturing == nullptr || capturing->graphs.empty()) return;
  auto& graphs = capturing->graphs;
  std::swap(graphs.back(), graphs[step.other % graphs.size()]);
  oracle_.consult([&] { oracle_.order.drop_graph(graphs.back().first); });
  call([&] { graphs.pop_back(); }, {.is_freeing = true});
}

}  // namespace streampool::oracle
