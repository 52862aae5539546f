#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// A node is a CUgraphNode.
class Captures final : public engine::CaptureProvider {
 public:
  explicit Captures(const Context& context) : context_(context) {}

  std::optional<engine::CapturePoint> point_of(QueueHandle queue) override;
  std::optional<std::uint64_t> capture_of(QueueHandle queue) override;
  std::vector<engine::GraphNode> predecessors(engine::GraphNode node) override;
  /// The task has a thread of its own, and starts a moment after the graph has gone.
  void on_drop(QueueHandle queue, std::function<void()> task) override;

 private:
  struct Info {
    CUgraph graph = nullptr;
    engine::CapturePoint point;
  };

  std::optional<Info> info_of(QueueHandle queue, bool with_frontier) SP_REQUIRES(graphs_mutex_);

  /// The driver does not guard a graph, even against two readers, and its next call on a stream may
  /// free the arrays that it gave for the last. One for the process, since a capture can span
  /// devices.
  static inline constinit Mutex graphs_mutex_;
  const Context& context_;
  const Driver& driver_ = context_.driver();

  // From CUDA 12.3 edges may carry data, and the older calls then fail. The oldest headers lack
  // these typedefs, and that of the data.
  struct EdgeData {
    /// 0 where the edge awaits all the earlier node's work.
    std::uint8_t from_port = 0;
    std::array<std::uint8_t, 7> rest{};
  };
  using GetCaptureInfo = CUresult(CUDAAPI*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                            const CUgraphNode**, const EdgeData**, std::size_t*);
  using GetDependencies = CUresult(CUDAAPI*)(CUgraphNode, CUgraphNode*, EdgeData*, std::size_t*);
  const GetCaptureInfo get_capture_info_ =
      driver_.find<GetCaptureInfo>("cuStreamGetCaptureInfo", kEdgeDataVersion);
  const GetDependencies get_dependencies_ =
      driver_.find<GetDependencies>("cuGraphNodeGetDependencies", kEdgeDataVersion);
  static constexpr int kEdgeDataVersion = 12030;
};

}  // namespace streampool::cuda
