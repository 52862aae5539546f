#include "test/cuda_stand_in/driver/graph.hpp"

#include <algorithm>
#include <utility>

#include "test/cuda_stand_in/driver/capture.hpp"
#include "test/cuda_stand_in/driver/handles.hpp"

namespace streampool::stand_in {
namespace {

struct NodePlace {
  const Graph* graph = nullptr;
  std::size_t place = 0;
};

struct Executable {
  std::vector<Node> nodes;
  ObjectReferences objects;
  WorkPointer last_launch;
};

using Graphs = Handles<CUgraph, Graph>;
using Nodes = Handles<CUgraphNode, NodePlace>;
using Executables = Handles<CUgraphExec, Executable>;

void destroy(CUgraph handle) {
  Graph& graph = find_graph(handle);
  require(!graph.is_being_captured, CUDA_ERROR_ILLEGAL_STATE);
  destroy_graph(graph);
}

void get_edges(CUgraphNode handle, CUgraphNode* dependencies, CUgraphEdgeData* edges,
               std::size_t* count) {
  const auto [graph, place] = *Nodes::get(handle, CUDA_ERROR_INVALID_VALUE);
  require(count != nullptr && (dependencies != nullptr || edges == nullptr));
  const Node& node = graph->nodes[place];
  std::vector<CUgraphNode> found = graph->handles_of(node.dependencies);
  // The header makes no exception for a call that only counts.
  require(edges != nullptr || !node.is_programmatic || found.empty(), CUDA_ERROR_LOSSY_QUERY);
  const std::size_t room = std::exchange(*count, found.size());
  if (dependencies == nullptr) return;
  *count = std::min(*count, room);
  found.resize(room);
  std::ranges::copy(found, dependencies);
  if (edges == nullptr) return;
  constexpr CUgraphEdgeData kProgrammatic{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                          .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  std::fill_n(edges, *count, node.is_programmatic ? kProgrammatic : CUgraphEdgeData{});
}

void get_dependencies(CUgraphNode handle, CUgraphNode* dependencies, std::size_t* count) {
  get_edges(handle, dependencies, nullptr, count);
}

void instantiate(CUgraphExec* handle, CUgraph graph_handle, unsigned long long flags) {
  current_context();
  const Graph& graph = find_graph(graph_handle);
  require(handle != nullptr);
  require(flags == 0, CUDA_ERROR_NOT_SUPPORTED);
  *handle = Executables::add(std::make_shared<Executable>(Executable{graph.nodes, graph.objects}));
}

void destroy_executable(CUgraphExec handle) {
  Executables::remove(handle, CUDA_ERROR_INVALID_VALUE);
}

/// Nodes that do not follow each other run side by side.
void launch(CUgraphExec handle, CUstream stream_handle) {
  const auto executable = Executables::get(handle, CUDA_ERROR_INVALID_VALUE);
  const auto stream = find_stream(stream_handle);
  for (const Node& node : executable->nodes) usable(*node.context);
  forbid_capture_on(*stream);
  const WorkPointer start = enqueue(*stream, {}, executable->last_launch);
  std::vector<WorkPointer> works;
  for (const Node& node : executable->nodes) {
    std::vector<WorkPointer> earlier{start};
    for (const std::size_t place : node.dependencies) earlier.push_back(works[place]);
    works.push_back(start_after(earlier, *node.context, node.task));
  }
  const Task keep_objects = [objects = executable->objects] {};
  executable->last_launch = enqueue(*stream, keep_objects, start_after(works, *stream->context));
}

const Exports exports{
    STAND_IN_EXPORT(cuGraphDestroy, 10000, destroy),
    STAND_IN_EXPORT(cuGraphNodeGetDependencies, 10000, get_dependencies),
    STAND_IN_EXPORT(cuGraphNodeGetDependencies, 12030, get_edges),
    STAND_IN_EXPORT(cuGraphInstantiateWithFlags, 11040, instantiate),
    STAND_IN_EXPORT(cuGraphExecDestroy, 10000, destroy_executable),
    STAND_IN_EXPORT(cuGraphLaunch, 10000, launch),
};

}  // namespace

std::size_t Graph::add(Node node) {
  const std::size_t place = nodes.size();
  nodes.push_back(std::move(node));
  node_handles.push_back(Nodes::add(std::make_shared<NodePlace>(NodePlace{this, place})));
  return place;
}

std::vector<CUgraphNode> Graph::handles_of(const NodeSet& places) const {
  std::vector<CUgraphNode> handles;
  for (const std::size_t place : places) handles.push_back(node_handles[place]);
  return handles;
}

NodeSet Graph::with_ancestors(NodeSet places) const {
  for (std::size_t place = nodes.size(); place-- != 0;) {
    const NodeSet& earlier = nodes[place].dependencies;
    if (places.contains(place)) places.insert(earlier.begin(), earlier.end());
  }
  return places;
}

Graph& create_graph() {
  const auto graph = std::make_shared<Graph>();
  graph->handle = Graphs::add(graph);
  return *graph;
}

Graph& find_graph(CUgraph handle) { return *Graphs::get(handle, CUDA_ERROR_INVALID_VALUE); }

void destroy_graph(Graph& graph) {
  for (CUgraphNode node : graph.node_handles) Nodes::remove(node);
  Graphs::remove(graph.handle);
}

}  // namespace streampool::stand_in
