// SYCL's queues as the in-order queues and the events of backend.h. Not for direct use.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <sycl/sycl.hpp>
#include <thread>
#include <utility>

#include "streampool/sycl/errors.hpp"

namespace streampool::sycl_ext::detail {

using CommandGroup = std::function<void(sycl::handler&)>;

inline constexpr std::chrono::microseconds kPollInterval{50};

inline bool is_recording(const sycl::queue& queue) {
  return queue.ext_oneapi_get_state() == intel::queue_state::recording;
}

inline bool is_complete(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// A program may allocate inside a command group, and SYCL refuses that thread's submissions then.
template <typename Submit>
sycl::event outside_command_group(Submit submit) {
  try {
    return submit();
  } catch (const sycl::exception& refusal) {
    if (refusal.code() != sycl::errc::invalid) throw;
    return std::async(std::launch::async, submit).get();
  }
}

/// The end of the work that a stream held at some time.
class Marker {
 public:
  /// Gives an event that covers the work, or nothing while there can be none.
  using FindEvent = std::function<std::optional<sycl::event>()>;

  explicit Marker(FindEvent find_event) : find_event_(std::move(find_event)) {}

  std::optional<sycl::event> event() {
    const std::lock_guard lock(mutex_);
    if (!event_) event_ = find_event_();
    if (event_) find_event_ = nullptr;  // It may hold a queue that the program has dropped.
    return event_;
  }

  bool is_reached() {
    const std::optional<sycl::event> found = event();
    return found && is_complete(*found);
  }

  void await() {
    while (!event()) std::this_thread::sleep_for(kPollInterval);
    event()->wait();
  }

 private:
  std::mutex mutex_;
  FindEvent find_event_;
  std::optional<sycl::event> event_;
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

class InOrderStream final : public Stream {
 public:
  explicit InOrderStream(sycl::queue queue) : queue_(std::move(queue)) {}

  std::unique_ptr<Marker> mark() override {
    auto marker = std::make_unique<Marker>([queue = queue_]() mutable { return barrier(queue); });
    marker->event();
    return marker;
  }

  /// Later work follows the marker.
  void wait(Marker& marker) {
    const std::optional<sycl::event> event = marker.event();
    if (!event) return marker.await();
    // A barrier with a wait list would block this thread for as long as a host task holds it up.
    submit([&](sycl::handler& handler) {
      handler.depends_on(*event);
      handler.ext_oneapi_barrier();
    });
  }

  void submit(const CommandGroup& command) {
    outside_command_group([&] { return queue_.submit(command); });
  }

 private:
  /// In a recording it would be a node of the graph, whose event tells nothing of earlier work.
  static std::optional<sycl::event> barrier(sycl::queue& queue) {
    if (is_recording(queue)) return std::nullopt;
    sycl::event event = outside_command_group([&] { return queue.ext_oneapi_submit_barrier(); });
    if (is_recording(queue)) return std::nullopt;
    return event;
  }

  sycl::queue queue_;
};

/// Commands that run in any order. SYCL's only event for all of them is a barrier, which would hold
/// up later commands, so a marker is reached once the stream has been seen idle.
class UnorderedStream final : public Stream {
 public:
  using IsIdle = std::function<bool()>;

  explicit UnorderedStream(IsIdle is_idle) : is_idle_(std::move(is_idle)) {}

  std::unique_ptr<Marker> mark() override {
    return std::make_unique<Marker>(
        [is_idle = is_idle_] { return is_idle() ? std::optional(sycl::event()) : std::nullopt; });
  }

 private:
  const IsIdle is_idle_;
};

}  // namespace streampool::sycl_ext::detail
