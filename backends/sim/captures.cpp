#include "backends/sim/captures.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace streampool::sim {
namespace {

using engine::GraphNode;

std::vector<GraphNode> to_handles(const std::vector<const Graph::Node*>& nodes) {
  std::vector<GraphNode> handles(nodes.size());
  std::ranges::transform(nodes, handles.begin(),
                         [](const Graph::Node* node) { return std::bit_cast<GraphNode>(node); });
  return handles;
}

}  // namespace

Graph::~Graph() {
  for (const std::function<void()>& task : on_drop_) task();
}

void Captures::invalidate_and_fail(Graph& graph, const char* rule) {
  graph.is_invalidated_ = true;
  throw_driver_failure("{}", rule);
}

void Captures::begin(QueueHandle queue) {
  static constinit std::atomic<std::uint64_t> capture_count = 0;
  const LockGuard lock(mutex_);
  require(!queues_.contains(queue), "the queue is capturing already");
  queues_[queue].graph = std::make_shared<Graph>();
  queues_[queue].graph->id_ = ++capture_count;
  ++count_;
}

void Captures::invalidate(QueueHandle queue) {
  const LockGuard lock(mutex_);
  queues_.at(queue).graph->is_invalidated_ = true;
}

std::shared_ptr<Graph> Captures::end(QueueHandle queue) {
  std::shared_ptr<Graph> graph;  // An invalidated one is destroyed outside the lock.
  const LockGuard lock(mutex_);
  graph = queues_.at(queue).graph;
  const auto is_of_graph = [&](const auto& entry) { return entry.second.graph == graph; };
  std::erase_if(queues_, is_of_graph);
  std::erase_if(events_, is_of_graph);
  --count_;
  return graph->is_invalidated_ ? nullptr : graph;
}

std::optional<engine::CapturePoint> Captures::point_of(QueueHandle queue) {
  const LockGuard lock(mutex_);
  const auto found = queues_.find(queue);
  if (found == queues_.end() || found->second.graph->is_invalidated_) return std::nullopt;
  return engine::CapturePoint{found->second.graph->id_, to_handles(found->second.frontier)};
}

std::vector<GraphNode> Captures::predecessors(GraphNode node) {
  return to_handles(std::bit_cast<const Graph::Node*>(node)->predecessors);
}

void Captures::on_drop(QueueHandle queue, std::function<void()> task) {
  const LockGuard lock(mutex_);
  queues_.at(queue).graph->on_drop_.push_back(std::move(task));
}

bool Captures::is_capturing(QueueHandle queue) {
  if (count_ == 0) return false;
  const LockGuard lock(mutex_);
  return queues_.contains(queue);
}

bool Captures::submit(QueueHandle queue, std::function<void()>& task) {
  if (count_ == 0) return false;
  const LockGuard lock(mutex_);
  const auto found = queues_.find(queue);
  if (found == queues_.end()) return false;
  auto& [graph, frontier] = found->second;
  graph->nodes_.push_back(std::make_unique<Graph::Node>(Graph::Node{frontier, std::move(task)}));
  frontier = {graph->nodes_.back().get()};
  return true;
}

void Captures::note_recorded(QueueHandle queue, EventHandle event) {
  if (count_ == 0) return;
  const LockGuard lock(mutex_);
  events_.erase(event);
  if (queues_.contains(queue)) events_[event] = queues_[queue];
}

bool Captures::wait(QueueHandle queue, EventHandle event) {
  if (count_ == 0) return false;
  const LockGuard lock(mutex_);
  if (!queues_.contains(queue) && !events_.contains(event)) return false;
  Point& waiter = queues_[queue];
  const auto awaited = events_.find(event);
  if (waiter.graph == nullptr) waiter.graph = awaited->second.graph;
  if (awaited == events_.end() || awaited->second.graph != waiter.graph) {
    invalidate_and_fail(*waiter.graph,
                        "a capturing queue waited for an event from outside its capture");
  }
  for (const Graph::Node* node : awaited->second.frontier) {
    if (std::ranges::count(waiter.frontier, node) == 0) waiter.frontier.push_back(node);
  }
  return true;
}

void Captures::forbid_on(QueueHandle queue) {
  if (count_ == 0) return;
  const LockGuard lock(mutex_);
  if (queues_.contains(queue)) invalidate_and_fail(*queues_[queue].graph, "the queue is capturing");
}

void Captures::forbid_on(EventHandle event) {
  if (count_ == 0) return;
  const LockGuard lock(mutex_);
  if (events_.contains(event))
    invalidate_and_fail(*events_[event].graph, "the event is in a capture");
}

void Captures::forbid_any() {
  if (count_ == 0) return;
  const LockGuard lock(mutex_);
  for (const auto& [queue, point] : queues_) point.graph->is_invalidated_ = true;
  require(queues_.empty(), "a queue of the device is capturing");
}

}  // namespace streampool::sim
