// What is sure to happen before what, by vector clocks. It goes by the driver calls alone, and so
// holds for every schedule that a device could choose.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pool/provider/backend.hpp"

namespace streampool::oracle {

/// One queue for all its life, or one queue's part in one capture.
using Actor = std::size_t;
/// Counts an actor's pieces of work.
using Tick = std::uint32_t;
/// Tells a framework's queue from every other that the program has had. 0 for any other queue.
using Framework = std::size_t;
/// From 1.
using GraphNumber = std::size_t;

class Clock {
 public:
  [[nodiscard]] Tick at(Actor actor) const { return actor < ticks_.size() ? ticks_[actor] : 0; }
  void set(Actor actor, Tick tick) {
    ticks_.resize(std::max(ticks_.size(), actor + 1));
    ticks_[actor] = tick;
  }
  void join(const Clock& other) {
    ticks_.resize(std::max(ticks_.size(), other.ticks_.size()));
    std::ranges::transform(other.ticks_, ticks_, ticks_.begin(), std::ranges::max);
  }
  [[nodiscard]] bool covers(const Clock& other) const {
    for (Actor actor = 0; actor < other.ticks_.size(); ++actor) {
      if (other.ticks_[actor] > at(actor)) return false;
    }
    return true;
  }

 private:
  std::vector<Tick> ticks_;
};

struct Work {
  Actor actor = 0;
  Tick tick = 0;
};

class Order {
 public:
  using QueueHandle = engine::QueueHandle;
  using EventHandle = engine::EventHandle;

  /// Follows only what the host has seen finish.
  static constexpr Actor kHost = 0;

  void add_queue(int device, QueueHandle queue) { queues_[queue] = add_actor(device, 0); }
  void remove_queue(QueueHandle queue) { queues_.erase(queue); }
  /// Outside any capture. A handle that was never added is another queue in each thread.
  Actor real_actor(int device, QueueHandle queue) {
    if (const auto known = queues_.find(queue); known != queues_.end()) return known->second;
    Actor& own = per_thread_[{device, std::this_thread::get_id()}];
    if (own == kHost) own = add_actor(device, 0);
    return own;
  }
  Actor actor(int device, QueueHandle queue) {
    const auto capturing = capturing_.find(queue);
    return capturing != capturing_.end() ? capturing->second : real_actor(device, queue);
  }
  [[nodiscard]] int device_of(Actor actor) const { return actors_[actor].device; }
  /// 0 outside a capture.
  [[nodiscard]] GraphNumber graph_of(Actor actor) const { return actors_[actor].graph; }

  Work enqueue(Actor actor) {
    Clock& clock = actors_[actor].clock;
    clock.set(actor, clock.at(actor) + 1);
    return {actor, clock.at(actor)};
  }
  [[nodiscard]] bool is_done(Work work) const { return work.tick <= done_.at(work.actor); }
  /// Whether the actor's next work is sure to come after it.
  [[nodiscard]] bool precedes(Work work, Actor actor) const {
    return is_done(work) || work.tick <= actors_[actor].clock.at(work.actor);
  }

  /// `is_offered` says that the pool may make other queues wait for this much.
  void record(Actor actor, EventHandle event, bool is_offered) {
    events_[event] = {actors_[actor].clock, actor};
    if (is_offered) actors_[actor].offered = actors_[actor].clock;
  }
  void record_all(int device, EventHandle event) { events_[event] = {clock_of(device), kHost}; }
  void remove_event(EventHandle event) { events_.erase(event); }
  [[nodiscard]] bool is_offered(EventHandle event) const {
    const Event& awaited = events_.at(event);
    return actors_[awaited.source].offered.covers(awaited.clock);
  }
  /// An event from a capture brings the queue into it.
  void wait(int device, QueueHandle queue, EventHandle event) {
    const Event& awaited = events_.at(event);
    const GraphNumber graph = graph_of(awaited.source);
    if (graph != 0 && !capturing_.contains(queue)) capturing_[queue] = add_actor(device, graph);
    actors_[actor(device, queue)].clock.join(awaited.clock);
  }

  void finish_event(EventHandle event) { done_.join(events_.at(event).clock); }
  void finish_actor(Actor actor) { done_.join(actors_[actor].clock); }
  void finish_device(int device) { done_.join(clock_of(device)); }

  /// A graph may be launched anywhere at any time, so its work follows nothing from outside, and
  /// is not done until the graph has gone.
  GraphNumber begin_capture(int device, QueueHandle queue) {
    capturing_[queue] = add_actor(device, ++graph_count_);
    return graph_count_;
  }
  [[nodiscard]] bool is_being_captured(GraphNumber graph) const {
    return graph == graph_count_ && !capturing_.empty();
  }
  void end_capture() { capturing_.clear(); }
  void drop_graph(GraphNumber graph) {
    for (Actor actor = 0; actor < actors_.size(); ++actor) {
      if (graph_of(actor) == graph) done_.set(actor, std::numeric_limits<Tick>::max());
    }
  }

  [[nodiscard]] std::size_t queue_count() const { return queues_.size(); }
  [[nodiscard]] std::size_t event_count() const { return events_.size(); }

 private:
  struct State {
    int device = -1;
    GraphNumber graph = 0;
    Clock clock;
    Clock offered;
  };
  struct Event {
    Clock clock;
    Actor source = kHost;
  };

  Actor add_actor(int device, GraphNumber graph) {
    actors_.push_back({.device = device, .graph = graph});
    return actors_.size() - 1;
  }
  [[nodiscard]] Clock clock_of(int device) const {
    Clock all;
    for (const State& state : actors_) {
      if (state.device == device && state.graph == 0) all.join(state.clock);
    }
    return all;
  }

  std::vector<State> actors_{1};
  std::map<QueueHandle, Actor> queues_;
  std::map<QueueHandle, Actor> capturing_;
  std::map<std::pair<int, std::thread::id>, Actor> per_thread_;
  std::unordered_map<EventHandle, Event> events_;
  Clock done_;
  GraphNumber graph_count_ = 0;
};

}  // namespace streampool::oracle
