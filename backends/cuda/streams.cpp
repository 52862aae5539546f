#include "backends/cuda/streams.hpp"

#include <fmt/format.h>

#include <bit>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

namespace streampool::cuda {
namespace {

using Task = std::function<void()>;

Event* to_event(EventHandle event) { return std::bit_cast<Event*>(event); }

EventHandle to_handle(std::unique_ptr<Event> event) {
  return std::bit_cast<EventHandle>(event.release());
}

void CUDA_CB run_and_delete(void* task) noexcept {
  const std::unique_ptr<Task> owned(static_cast<Task*>(task));
  (*owned)();
}

}  // namespace

// A default stream belongs to whichever context is current. Any other carries its own, so the
// switch is skipped unless the driver asks for it.
template <typename Call>
CUresult Streams::run_on(QueueHandle queue, const Call& call) const noexcept {
  if (!is_default(to_stream(queue))) {
    if (const CUresult result = call(); !is_context_gone(result)) {
      return result;
    }
  }
  return context_.run(queue, call);
}

// Only the default streams outlast a reset. Any other needs just one check, when it is new.
void Streams::look_for_reset() const { std::ignore = context_.generation(); }

QueueHandle Streams::create_queue() {
  CUstream stream = nullptr;
  driver_.check(context_.invoke(driver_.stream_create, &stream, CU_STREAM_NON_BLOCKING),
                "cuStreamCreate");
  look_for_reset();
  return std::bit_cast<QueueHandle>(stream);
}

void Streams::destroy_queue(QueueHandle queue) {
  driver_.check_unless_shut_down(context_.invoke(driver_.stream_destroy, to_stream(queue)),
                                 "cuStreamDestroy");
}

void Streams::synchronize(QueueHandle queue) {
  driver_.check_unless_shut_down(
      context_.run_relaxed(queue, [&] { return driver_.stream_synchronize(to_stream(queue)); }),
      "cuStreamSynchronize");
}

bool Streams::is_idle(QueueHandle queue) {
  const CUresult result =
      context_.run_relaxed(queue, [&] { return driver_.stream_query(to_stream(queue)); });
  if (result == CUDA_ERROR_NOT_READY) {
    return false;
  }
  driver_.check_unless_shut_down(result, "cuStreamQuery");
  return true;
}

void Streams::submit(QueueHandle queue, Task task) {
  CUstream stream = to_stream(queue);
  // A graph would run the task at every launch, but it is deleted after its first run.
  if (is_capturing(queue)) {
    throw Failure(Failure::Cause::kUnsupported, "a host task cannot be captured in a graph");
  }
  auto owned = std::make_unique<Task>(std::move(task));
  driver_.check(
      context_.run(queue,
                   [&] { return driver_.launch_host_func(stream, run_and_delete, owned.get()); }),
      "cuLaunchHostFunc");
  std::ignore = owned.release();
}

QueueHandle Streams::canonical(QueueHandle queue) {
  return to_stream(queue) == nullptr ? std::bit_cast<QueueHandle>(CU_STREAM_LEGACY) : queue;
}

bool Streams::is_per_thread(QueueHandle queue) {
  return to_stream(queue) == CU_STREAM_PER_THREAD || queue == kGreenDefaultQueue;
}

void Streams::check_queue(QueueHandle queue) {
  CUstream stream = to_stream(queue);
  if (is_default(stream)) {
    return;
  }
  CUcontext direct_owner = nullptr;
  StreamOwner owner;
  const CUresult result = context_.run_relaxed([&] {
    // First, since this context may itself be a green one.
    const CUresult direct = driver_.stream_get_ctx(stream, &direct_owner);
    return direct != CUDA_SUCCESS || direct_owner == context_.handle()
               ? direct
               : find_owner(driver_, stream, owner);
  });
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    throw Failure(Failure::Cause::kInvalidArgument, driver_.describe(result, "cuStreamGetCtx"));
  }
  driver_.check(result, "cuStreamGetCtx");
  if (direct_owner != context_.handle() && owner.context != context_.handle()) {
    throw Failure(Failure::Cause::kInvalidArgument,
                  fmt::format("stream {} belongs to another context than this one of device {}",
                              fmt::ptr(stream), context_.ordinal()));
  }
  look_for_reset();
}

CUresult Streams::ask_if_capturing(CUstream stream, bool& is_capturing) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver_.stream_is_capturing(stream, &status);
  // The legacy stream's answer while a blocking stream captures: using it would invalidate that.
  const bool is_implicit = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  is_capturing = is_implicit || status != CU_STREAM_CAPTURE_STATUS_NONE;
  return is_implicit ? CUDA_SUCCESS : result;
}

bool Streams::is_capturing(QueueHandle queue) {
  bool is_capturing = false;
  driver_.check(run_on(queue, [&] { return ask_if_capturing(to_stream(queue), is_capturing); }),
                "cuStreamIsCapturing");
  return is_capturing;
}

std::optional<std::uint64_t> Streams::identify(QueueHandle queue) {
  CUstream stream = to_stream(queue);
  bool is_capturing = false;
  unsigned long long id = 0;
  const char* call = "cuStreamIsCapturing";
  const CUresult result = run_on(queue, [&] {
    const CUresult asked = ask_if_capturing(stream, is_capturing);
    // Asking a capturing stream for its id invalidates the capture.
    if (asked != CUDA_SUCCESS || is_capturing) {
      return asked;
    }
    call = "cuStreamGetId";
    return driver_.stream_get_id(stream, &id);
  });
  driver_.check(result, call);
  return is_capturing ? std::nullopt : std::optional<std::uint64_t>(id);
}

// Recording again replaces what an event stands for, but not for waits already made on it.
template <typename Record>
EventHandle Streams::record_with(EventHandle spare, const char* call, const Record& record) {
  if (spare != EventHandle::kNone &&
      to_event(spare)->generation == context_.last_seen_generation()) {
    driver_.check(record(to_event(spare)->native), call);
    return spare;
  }
  std::unique_ptr<Event> event = events_.take();
  if (const CUresult result = record(event->native); result != CUDA_SUCCESS) {
    events_.give_back(std::move(event));
    driver_.fail(result, call);
  }
  destroy_event(spare);
  return to_handle(std::move(event));
}

EventHandle Streams::record(QueueHandle queue, EventHandle spare) {
  CUstream stream = to_stream(queue);
  if (is_default(stream)) {
    look_for_reset();
  }
  return record_with(spare, "cuEventRecord", [&](CUevent event) {
    const std::lock_guard turn(recording_);
    return run_on(queue, [&] { return driver_.event_record(event, stream); });
  });
}

EventHandle Streams::record_all(EventHandle spare) {
  if (driver_.ctx_record_event != nullptr) {
    look_for_reset();
    return record_with(spare, "cuCtxRecordEvent", [&](CUevent event) {
      return context_.invoke(driver_.ctx_record_event, context_.handle(), event);
    });
  }
  driver_.check(context_.invoke(driver_.ctx_synchronize), "cuCtxSynchronize");
  // An event that was never recorded stands for no work, which is what is left.
  std::unique_ptr<Event> finished = events_.create();
  destroy_event(spare);
  return to_handle(std::move(finished));
}

void Streams::destroy_event(EventHandle event) noexcept {
  if (event != EventHandle::kNone) {
    events_.give_back(std::unique_ptr<Event>(to_event(event)));
  }
}

bool Streams::is_finished(EventHandle event) {
  if (to_event(event)->is_lost()) {
    return true;
  }
  const CUresult result = context_.invoke(driver_.event_query, to_event(event)->native);
  if (result == CUDA_ERROR_NOT_READY) {
    return false;
  }
  driver_.check_unless_shut_down(result, "cuEventQuery");
  return true;
}

void Streams::await(EventHandle event) {
  if (to_event(event)->is_lost()) {
    return;
  }
  driver_.check_unless_shut_down(
      context_.invoke(driver_.event_synchronize, to_event(event)->native), "cuEventSynchronize");
}

void* Streams::native_event(EventHandle event) { return to_event(event)->native; }

EventHandle Streams::borrow_event(void* native) {
  return to_handle(std::make_unique<Event>(Event{static_cast<CUevent>(native)}));
}

void Streams::return_event(EventHandle event) noexcept { delete to_event(event); }

void Streams::wait(QueueHandle queue, EventHandle event) {
  if (to_event(event)->is_lost()) {
    return;
  }
  const CUresult result = run_on(queue, [&] {
    return driver_.stream_wait_event(to_stream(queue), to_event(event)->native,
                                     CU_EVENT_WAIT_DEFAULT);
  });
  driver_.check(result, "cuStreamWaitEvent");
}

}  // namespace streampool::cuda
