// What a graph capture records, and which calls it allows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "test/cuda_stand_in/driver/graph.hpp"
#include "test/cuda_stand_in/driver/stream.hpp"

namespace streampool::stand_in {

struct Capture {
  /// A stream that takes part.
  struct Member {
    /// What its next node would depend on.
    NodeSet frontier;
    /// The arrays that cuStreamGetCaptureInfo gave last.
    std::vector<CUgraphNode> reported_nodes;
    std::vector<CUgraphEdgeData> reported_edges;
  };

  Stream* origin = nullptr;
  const Thread* thread = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::uint64_t id = unique_number();
  /// Null once the capture is void: the driver may destroy the graph that early.
  Graph* graph = &create_graph();
  bool has_ended = false;
  std::map<Stream*, Member> members;

  [[nodiscard]] bool is_void() const { return graph == nullptr; }
};

/// Voids the capture, and refuses the call.
[[noreturn]] void violate(Capture& capture, CUresult result);

// Each of these refuses the call if it conflicts with a capture, which it then voids.

/// For a call that allocates, frees, queries or waits, which only the thread's mode can allow.
void forbid_unsafe_call();
void forbid_capture_on(const Stream& stream);
void forbid_captures_in(const Context& context);
/// The legacy stream is unusable while a blocking stream of its context captures.
void forbid_implicit_dependency(const Stream& stream);

/// An empty task makes no node.
void add_to_capture(Stream& stream, Task task);
/// The stream waits for an event that was recorded in `capture`, and so takes part in it.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, const NodeSet& frontier);
/// For a stream that is being destroyed.
void abandon_capture(Stream& stream);

}  // namespace streampool::stand_in
