#include "backends/cuda/captures.hpp"

#include <pthread.h>

#include <bit>
#include <memory>
#include <thread>
#include <tuple>
#include <utility>

#include "backends/cuda/stream_handles.hpp"

namespace streampool::cuda {
namespace {

using engine::GraphNode;
using Task = std::function<void()>;

/// CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER: the edge awaits only the earlier kernel's start.
constexpr std::uint8_t kLaunchOrderPort = 2;
constexpr std::size_t kUsualPredecessors = 8;

// The driver's own thread may not call the driver, as the task and its destructor do.
void CUDA_CB start_task(void* task) noexcept {
  engine::logging_failure("dropping a graph", [&] {
    std::thread([task] {
      pthread_setname_np(pthread_self(), "streampool-drop");
      const std::unique_ptr<Task> owned(static_cast<Task*>(task));
      engine::logging_failure("dropping a graph", [&] { (*owned)(); });
    }).detach();
  });
}

}  // namespace

std::optional<Captures::Info> Captures::info_of(QueueHandle queue, bool with_frontier) {
  CUstream stream = to_stream(queue);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* frontier = nullptr;
  const EdgeData* edges = nullptr;
  std::size_t count = 0;
  CUresult result = CUDA_SUCCESS;
  if (get_capture_info_ != nullptr) {
    result = context_.run(queue, [&] {
      return get_capture_info_(stream, &status, &id, &graph, &frontier, &edges, &count);
    });
  } else {
    const auto older = STREAMPOOL_CUDA_FUNCTION(driver_, cuStreamGetCaptureInfo, 11030);
    result =
        context_.run(queue, [&] { return older(stream, &status, &id, &graph, &frontier, &count); });
  }
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return std::nullopt;
  driver_.check(result, "cuStreamGetCaptureInfo");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return std::nullopt;
  // Nothing says that the driver's ids are never 0.
  Info info{graph, {.capture = id + 1}};
  for (std::size_t index = 0; with_frontier && index < count; ++index) {
    // After a wait for a kernel's programmatic event, the next work may run beside that kernel.
    if (edges != nullptr && edges[index].from_port != 0) continue;
    info.point.frontier.push_back(std::bit_cast<GraphNode>(frontier[index]));
  }
  return info;
}

std::optional<engine::CapturePoint> Captures::point_of(QueueHandle queue) {
  const LockGuard lock(graphs_mutex_);
  std::optional<Info> info = info_of(queue, /*with_frontier=*/true);
  return info ? std::optional(std::move(info->point)) : std::nullopt;
}

// The frontier's array is not read, since the queue's own thread may free it at any moment.
std::optional<std::uint64_t> Captures::capture_of(QueueHandle queue) {
  const LockGuard lock(graphs_mutex_);
  const std::optional<Info> info = info_of(queue, /*with_frontier=*/false);
  return info ? std::optional(info->point.capture) : std::nullopt;
}

std::vector<GraphNode> Captures::predecessors(GraphNode node) {
  auto* const handle = std::bit_cast<CUgraphNode>(node);
  std::size_t count = 0;
  const auto ask = [&](CUgraphNode* nodes, EdgeData* edges) {
    CUresult result = CUDA_SUCCESS;
    if (get_dependencies_ != nullptr) {
      result = context_.run([&] { return get_dependencies_(handle, nodes, edges, &count); });
    } else {
      const auto older = STREAMPOOL_CUDA_FUNCTION(driver_, cuGraphNodeGetDependencies, 10000);
      result = context_.run([&] { return older(handle, nodes, &count); });
    }
    driver_.check(result, "cuGraphNodeGetDependencies");
  };
  // A call that only counts has no place for edge data, for which the driver may refuse it.
  std::vector<CUgraphNode> nodes;
  std::vector<EdgeData> edges;
  const LockGuard lock(graphs_mutex_);
  do {
    count = (2 * count) + kUsualPredecessors;
    nodes.resize(count);
    edges.resize(count);
    ask(nodes.data(), edges.data());
  } while (count >= nodes.size());
  std::vector<GraphNode> earlier;
  for (std::size_t index = 0; index < count; ++index) {
    // A programmatic edge counts: as in a stream, the later kernel awaits the earlier within
    // itself.
    if (edges[index].from_port == kLaunchOrderPort) continue;
    earlier.push_back(std::bit_cast<GraphNode>(nodes[index]));
  }
  return earlier;
}

void Captures::on_drop(QueueHandle queue, Task task) {
  const LockGuard lock(graphs_mutex_);
  const std::optional<Info> info = info_of(queue, /*with_frontier=*/false);
  if (!info) {
    throw_invalid("the capture has been voided");
  }
  const auto create = STREAMPOOL_CUDA_FUNCTION(driver_, cuUserObjectCreate, 11030);
  const auto retain = STREAMPOOL_CUDA_FUNCTION(driver_, cuGraphRetainUserObject, 11030);
  const auto release = STREAMPOOL_CUDA_FUNCTION(driver_, cuUserObjectRelease, 11030);
  auto owned = std::make_unique<Task>(std::move(task));
  CUuserObject object = nullptr;
  driver_.check(context_.invoke(create, &object, owned.get(), start_task, 1,
                                CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
                "cuUserObjectCreate");
  Task& held = *owned.release();
  const CUresult result =
      context_.invoke(retain, info->graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) {
    held = [] {};
    std::ignore = context_.invoke(release, object, 1);
    driver_.fail(result, "cuGraphRetainUserObject");
  }
}

}  // namespace streampool::cuda
