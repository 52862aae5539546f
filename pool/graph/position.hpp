// Ordering within a graph's memory, where no event can tell what has finished.
#pragma once

#include <cstdint>
#include <unordered_set>
#include <vector>

#include "pool/order/timeline.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

using CaptureId = std::uint64_t;
inline constexpr CaptureId kNoCapture = 0;

/// Work that may still touch some of a graph's memory.
struct Hazard {
  /// Stands for work whose place in its capture is not known, so that nothing follows it.
  static constexpr GraphNode kAnywhere{0};

  struct Node {
    CaptureId capture = kNoCapture;
    GraphNode node = kAnywhere;

    friend bool operator==(Node, Node) = default;
  };

  void add(Node node);
  void add(const CapturePoint& point);
  void add(const Hazard& other);
  void add_owner(const Timeline* queue);
  void forget(CaptureId capture);

  FenceSet fences;
  /// From before a capture that freed the memory. The program orders launches after such work.
  FenceSet before_capture;
  std::vector<Node> nodes;
  /// The framework's queue that freed it in a capture, if one did. The graph's other streams may
  /// use it with no word to the pool, in every launch, so only that queue may have it again.
  const Timeline* owner = nullptr;
};

/// All the nodes that a capturing queue's next work comes after.
class Lineage {
 public:
  /// Looks only at the nodes that are new since the last call.
  void advance(CapturePoint point, CaptureProvider& captures);

  [[nodiscard]] const CapturePoint& point() const { return point_; }
  [[nodiscard]] bool contains(Hazard::Node node) const {
    return node.capture == point_.capture && nodes_.contains(node.node);
  }

 private:
  bool extend_to(const CapturePoint& point, CaptureProvider& captures);

  CapturePoint point_;
  std::unordered_set<GraphNode> nodes_;
};

/// Where a call stands: in a queue's work, or in a capture.
class Position {
 public:
  explicit Position(Timeline& queue) : queue_(&queue), framework_(as_framework(queue)) {}
  /// `earlier` is as in CapturingQueue.
  Position(const Lineage& lineage, Timeline& earlier)
      : lineage_(&lineage), framework_(as_framework(earlier)) {}

  /// Null in a capture.
  [[nodiscard]] Timeline* queue() const { return queue_; }
  /// Null outside one.
  [[nodiscard]] const Lineage* lineage() const { return lineage_; }
  /// Null unless the queue, capturing or not, is a framework's.
  [[nodiscard]] Timeline* framework() const { return framework_; }
  [[nodiscard]] CaptureId capture() const {
    return lineage_ != nullptr ? lineage_->point().capture : kNoCapture;
  }

  /// A graph may be launched on any queue, so in a capture only finished fences will do, and
  /// for a framework's queue its own, as on that framework's allocator.
  [[nodiscard]] bool follows(const Hazard& hazard) const;
  /// Puts the capture's present frontier in place of the nodes that it follows.
  void summarize(Hazard& hazard) const;

 private:
  static Timeline* as_framework(Timeline& queue) { return queue.is_framework() ? &queue : nullptr; }

  Timeline* queue_ = nullptr;
  const Lineage* lineage_ = nullptr;
  Timeline* framework_ = nullptr;
};

}  // namespace streampool::engine
