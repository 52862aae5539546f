#include "pool/graph/position.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

void Hazard::add(Node node) {
  if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
}

void Hazard::add(const CapturePoint& point) {
  for (const GraphNode node : point.frontier) add({point.capture, node});
}

void Hazard::add(const Hazard& other) {
  for (const Fence fence : other.fences) fences.add(fence);
  for (const Fence fence : other.before_capture) before_capture.add(fence);
  for (const Node node : other.nodes) add(node);
  add_owner(other.owner);
}

void Hazard::add_owner(const Timeline* queue) {
  if (queue == nullptr || queue == owner) return;
  // What two queues own, none may have.
  owner = owner == nullptr ? queue : &queue->whole_device();
}

void Hazard::forget(CaptureId capture) {
  std::erase_if(nodes, [&](Node node) { return node.capture == capture; });
}

void Lineage::advance(CapturePoint point, CaptureProvider& captures) {
  ScopeGuard advancing([&] { *this = {}; });
  if (!extend_to(point, captures)) {
    // The handle means another queue now, or the program has set the queue's dependencies.
    *this = {};
    extend_to(point, captures);
  }
  point_ = std::move(point);
  advancing.dismiss();
}

// False unless the new frontier is seen to come after the old one.
bool Lineage::extend_to(const CapturePoint& point, CaptureProvider& captures) {
  std::vector<GraphNode> unmet = point_.frontier;
  std::vector<GraphNode> next = point.frontier;
  while (!next.empty()) {
    const GraphNode node = next.back();
    next.pop_back();
    if (nodes_.insert(node).second) {
      for (const GraphNode earlier : captures.predecessors(node)) next.push_back(earlier);
    } else {
      std::erase(unmet, node);
    }
  }
  return unmet.empty();
}

bool Position::follows(const Hazard& hazard) const {
  if (hazard.owner != nullptr && hazard.owner != framework_) return false;
  if (lineage_ == nullptr) {
    const auto is_earlier = [&](Fence fence) {
      return fence.precedes(*queue_) || queue_->follows(fence);
    };
    return hazard.nodes.empty() && std::ranges::all_of(hazard.fences, is_earlier) &&
           std::ranges::all_of(hazard.before_capture, is_earlier);
  }
  const auto is_clear = [&](Fence fence) {
    return fence.is_finished() || fence.timeline == framework_;
  };
  return std::ranges::all_of(hazard.fences, is_clear) &&
         std::ranges::all_of(hazard.nodes,
                             [&](Hazard::Node node) { return lineage_->contains(node); });
}

void Position::summarize(Hazard& hazard) const {
  hazard.fences.drop_finished();
  hazard.before_capture.drop_finished();
  if (lineage_ == nullptr) return;
  std::erase_if(hazard.nodes, [&](Hazard::Node node) { return lineage_->contains(node); });
  hazard.add(lineage_->point());
}

}  // namespace streampool::engine
