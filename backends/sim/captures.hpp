#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backends/sim/types.hpp"

namespace streampool::sim {

/// Captured work. Nothing launches it: a test looks at its nodes. Dropping it runs the tasks of
/// `on_drop` at once.
class Graph {
 public:
  struct Node {
    /// Earlier nodes.
    std::vector<const Node*> predecessors;
    std::function<void()> task;
  };

  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  [[nodiscard]] const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }

 private:
  friend class Captures;

  std::uint64_t id_ = 0;
  bool is_invalidated_ = false;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::function<void()>> on_drop_;
};

/// One device's graph captures. As on CUDA, a queue joins one by waiting for an event that was
/// recorded in it, and a call that a capture forbids fails and invalidates it.
class Captures final : public engine::CaptureProvider {
 public:
  void begin(QueueHandle queue);
  void invalidate(QueueHandle queue);
  /// Null if the capture was invalidated.
  std::shared_ptr<Graph> end(QueueHandle queue);

  std::optional<engine::CapturePoint> point_of(QueueHandle queue) override;
  std::vector<engine::GraphNode> predecessors(engine::GraphNode node) override;
  void on_drop(QueueHandle queue, std::function<void()> task) override;

  // For Queues. Those that give a bool say whether a capture took the call.
  bool is_capturing(QueueHandle queue);
  bool submit(QueueHandle queue, std::function<void()>& task);
  void note_recorded(QueueHandle queue, EventHandle event);
  bool wait(QueueHandle queue, EventHandle event);
  void forbid_on(QueueHandle queue);
  void forbid_on(EventHandle event);
  void forbid_any();

 private:
  struct Point {
    std::shared_ptr<Graph> graph;
    std::vector<const Graph::Node*> frontier;
  };

  [[noreturn]] static void invalidate_and_fail(Graph& graph, const char* rule);

  std::atomic<int> count_{0};
  Mutex mutex_;
  std::map<QueueHandle, Point> queues_ SP_GUARDED_BY(mutex_);
  std::map<EventHandle, Point> events_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sim
