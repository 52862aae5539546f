// Graphs, their executables and user objects. Only a capture makes a graph.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <vector>

#include "test/cuda_stand_in/driver/work.hpp"

namespace streampool::stand_in {

/// Nodes of one graph, by their places in it.
using NodeSet = std::set<std::size_t>;

struct Node {
  Context* context = nullptr;
  Task task;
  /// All are earlier in the graph.
  NodeSet dependencies;
  /// Whether its edges from those say that it may start early. It does not.
  bool is_programmatic = false;
};

/// Each keeps a user object alive. Dropping one needs the lock.
using ObjectReferences = std::vector<std::shared_ptr<void>>;

struct Graph {
  CUgraph handle = nullptr;
  bool is_being_captured = true;
  std::vector<Node> nodes;
  std::vector<CUgraphNode> node_handles;
  ObjectReferences objects;

  /// Gives its place.
  std::size_t add(Node node);
  [[nodiscard]] std::vector<CUgraphNode> handles_of(const NodeSet& places) const;
  /// These nodes, and all that they follow.
  [[nodiscard]] NodeSet with_ancestors(NodeSet places) const;
};

/// It lasts until it is destroyed.
Graph& create_graph();
Graph& find_graph(CUgraph handle);
void destroy_graph(Graph& graph);

}  // namespace streampool::stand_in
