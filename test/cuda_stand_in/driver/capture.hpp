// Which calls a graph capture allows. What it captures is dropped: no graph can be launched.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "test/cuda_stand_in/driver/stream.hpp"

namespace streampool::stand_in {

/// Numbers of pieces of captured work.
using CapturedWork = std::set<std::uint64_t>;

struct Capture {
  Stream* origin = nullptr;
  const Thread* thread = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool is_void = false;
  bool has_ended = false;
  /// For each stream that takes part, all that its next work would follow.
  std::map<Stream*, CapturedWork> ahead;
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

void add_to_capture(Stream& stream, bool is_work);
/// The stream waits for an event that was recorded in `capture`, and so takes part in it.
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const CapturedWork& work);
/// For a stream that is being destroyed.
void abandon_capture(Stream& stream);

}  // namespace streampool::stand_in
