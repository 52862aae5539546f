#include "test/cuda_stand_in/driver/capture.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "test/cuda_stand_in/driver/handles.hpp"

namespace streampool::stand_in {
namespace {

using Graphs = Handles<CUgraph, Capture>;

auto& ongoing() { return immortal<std::vector<std::shared_ptr<Capture>>>(); }

template <typename Conflicts>
void forbid(CUresult result, const Conflicts& conflicts) {
  bool has_conflict = false;
  for (const auto& capture : ongoing()) {
    if (conflicts(*capture)) has_conflict = capture->is_void = true;
  }
  require(!has_conflict, result);
}

bool blocks(const Capture& capture, const Stream& stream) {
  return stream.is_legacy() && std::ranges::any_of(capture.ahead, [&](const auto& entry) {
           return entry.first->is_blocking && entry.first->context == stream.context;
         });
}

void require_mode(CUstreamCaptureMode mode) {
  require(mode == CU_STREAM_CAPTURE_MODE_GLOBAL || mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ||
          mode == CU_STREAM_CAPTURE_MODE_RELAXED);
}

void close(const std::shared_ptr<Capture>& capture) {
  capture->has_ended = true;
  std::erase(ongoing(), capture);
  for (const auto& [stream, work] : capture->ahead) stream->capture = nullptr;
}

void begin(CUstream handle, CUstreamCaptureMode mode) {
  const auto stream = find_stream(handle);
  require_mode(mode);
  require(!stream->is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(stream->capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
  stream->capture = ongoing().emplace_back(std::make_shared<Capture>(
      Capture{.origin = stream.get(), .thread = &this_thread(), .mode = mode}));
  stream->capture->ahead[stream.get()] = {};
}

void end(CUstream handle, CUgraph* graph) {
  const auto stream = find_stream(handle);
  const std::shared_ptr<Capture> capture = stream->capture;
  out(graph) = nullptr;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->origin != stream.get()) violate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  close(capture);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == &this_thread(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  require(!capture->is_void, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  for (const auto& [member, work] : capture->ahead) {
    require(std::ranges::includes(capture->ahead.at(capture->origin), work),
            CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
  *graph = Graphs::add(capture);
}

void get_status(CUstream handle, CUstreamCaptureStatus* status) {
  const auto stream = find_stream(handle);
  for (const auto& capture : ongoing()) {
    require(!blocks(*capture, *stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  out(status) = stream->capture == nullptr ? CU_STREAM_CAPTURE_STATUS_NONE
                : stream->capture->is_void ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void exchange_mode(CUstreamCaptureMode* mode) {
  require_mode(out(mode));
  std::swap(*mode, this_thread().capture_mode);
}

void destroy_graph(CUgraph graph) { Graphs::remove(graph, CUDA_ERROR_INVALID_VALUE); }

const Exports exports{
    STAND_IN_EXPORT(cuStreamBeginCapture, 10010, begin),
    STAND_IN_EXPORT(cuStreamEndCapture, 10000, end),
    STAND_IN_EXPORT(cuStreamIsCapturing, 10000, get_status),
    STAND_IN_EXPORT(cuThreadExchangeStreamCaptureMode, 10010, exchange_mode),
    STAND_IN_EXPORT(cuGraphDestroy, 10000, destroy_graph),
};

}  // namespace

void violate(Capture& capture, CUresult result) {
  capture.is_void = true;
  throw Refusal{result};
}

void forbid_unsafe_call() {
  const Thread& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  forbid(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    if (capture.thread == &thread) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

void forbid_capture_on(const Stream& stream) {
  if (stream.capture != nullptr) violate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void forbid_captures_in(const Context& context) {
  forbid(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         [&](const Capture& capture) { return capture.origin->context == &context; });
}

void forbid_implicit_dependency(const Stream& stream) {
  forbid(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         [&](const Capture& capture) { return blocks(capture, stream); });
}

void add_to_capture(Stream& stream, bool is_work) {
  require(!stream.capture->is_void, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (is_work) stream.capture->ahead[&stream].insert(unique_number());
}

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture,
                  const CapturedWork& work) {
  require(!capture->has_ended);
  require(!capture->is_void, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream.is_legacy()) violate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream.capture != nullptr && stream.capture != capture) {
    capture->is_void = true;
    violate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  stream.capture = capture;
  capture->ahead[&stream].insert(work.begin(), work.end());
}

void abandon_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  if (capture == nullptr) return;
  if (capture->origin == &stream) return close(capture);
  capture->ahead.erase(&stream);
}

}  // namespace streampool::stand_in
