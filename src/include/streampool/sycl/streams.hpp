// SYCL's queues as the queues and the events of backend.h. Not for direct use.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <sycl/sycl.hpp>
#include <thread>
#include <utility>

#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/submitter.hpp"

namespace streampool::sycl_ext::detail {

inline constexpr std::chrono::microseconds kPollInterval{50};

inline bool is_recording(const sycl::queue& queue) {
  return queue.ext_oneapi_get_state() == intel::queue_state::recording;
}

inline bool is_complete(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// The end of the work that a stream held at some time.
class Marker {
 public:
  Marker() = default;
  Marker(const Marker&) = delete;
  Marker& operator=(const Marker&) = delete;
  virtual ~Marker() = default;

  virtual bool is_reached() = 0;
  virtual void await() {
    while (!is_reached()) std::this_thread::sleep_for(kPollInterval);
  }
};

/// What the engine takes for a queue.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  virtual std::unique_ptr<Marker> mark() = 0;
};

/// One for which a queue has to be asked, perhaps more than once.
class QueueMarker final : public Marker {
 public:
  /// Gives an event that covers the work, or nothing while there can be none.
  using Question = std::function<std::optional<sycl::event>()>;

  explicit QueueMarker(Question question) : question_(std::move(question)) {}

  std::optional<sycl::event> find_event() {
    const std::lock_guard lock(mutex_);
    if (event_) return event_;
    if (!answer_.valid()) answer_ = Submitter::instance().ask(question_);
    if (Submitter::instance().await_briefly(answer_)) event_ = answer_.get();
    if (event_) question_ = nullptr;  // It may hold a queue that the program has dropped.
    return event_;
  }

  sycl::event await_event() {
    for (;; std::this_thread::sleep_for(kPollInterval)) {
      if (const std::optional<sycl::event> event = find_event()) return *event;
    }
  }

  bool is_reached() override {
    const std::optional<sycl::event> event = find_event();
    return event && is_complete(*event);
  }
  void await() override { await_event().wait(); }

 private:
  std::mutex mutex_;
  Question question_;
  Submitter::Answer answer_;
  std::optional<sycl::event> event_;
};

inline std::optional<sycl::event> complete_if(bool is_idle) {
  return is_idle ? std::optional(sycl::event()) : std::nullopt;
}

class InOrderStream final : public Stream {
 public:
  explicit InOrderStream(sycl::queue queue) : queue_(std::move(queue)) {}

  std::unique_ptr<Marker> mark() override {
    auto marker =
        std::make_unique<QueueMarker>([queue = queue_]() mutable { return barrier(queue); });
    marker->find_event();
    return marker;
  }

  /// Later work follows the marker, which is another in-order stream's.
  void wait(Marker& marker) {
    const sycl::event event = dynamic_cast<QueueMarker&>(marker).await_event();
    // A barrier with a wait list would block this thread for as long as a host task holds it up.
    submit([&](sycl::handler& handler) {
      handler.depends_on(event);
      handler.ext_oneapi_barrier();
    });
  }

  void submit(const std::function<void(sycl::handler&)>& group) {
    try {
      queue_.submit(group);
    } catch (const sycl::exception& refusal) {
      // This thread may be inside a command group of the program's.
      if (refusal.code() != sycl::errc::invalid) throw;
      Submitter::instance().ask([&] { return queue_.submit(group); }).get();
    }
  }

 private:
  /// In a recording it would be a node of the graph, whose event tells nothing of earlier work.
  static std::optional<sycl::event> barrier(sycl::queue& queue) {
    if (is_recording(queue)) return complete_if(queue.ext_oneapi_empty());
    sycl::event event = queue.ext_oneapi_submit_barrier();
    if (is_recording(queue)) return std::nullopt;
    return event;
  }

  sycl::queue queue_;
};

}  // namespace streampool::sycl_ext::detail
