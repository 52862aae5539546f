#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "backends/cuda/context.hpp"
#include "backends/cuda/events.hpp"
#include "backends/cuda/throttle.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// A queue handle is a CUstream or kGreenDefaultQueue. The default streams are those of this
/// context, whichever one is current. A primary context also takes its green contexts' streams.
class Streams final : public engine::QueueProvider {
 public:
  explicit Streams(const Context& context) : context_(context), driver_(context.driver()) {}

  /// The stream does not synchronize with the legacy default stream.
  QueueHandle create_queue() override;
  void destroy_queue(QueueHandle queue) override;
  void synchronize(QueueHandle queue) override;
  bool is_idle(QueueHandle queue) override;
  /// The task must not throw or call CUDA, nor may its destructor, and it may hold up the tasks of
  /// other streams. Once the context has faulted it is neither run nor destroyed.
  void submit(QueueHandle queue, std::function<void()> task) override;

  QueueHandle canonical(QueueHandle queue) override;
  bool is_per_thread(QueueHandle queue) override;
  void check_queue(QueueHandle queue) override;
  std::optional<std::uint64_t> identify(QueueHandle queue) override;
  bool is_capturing(QueueHandle queue) override;

  EventHandle record(QueueHandle queue, EventHandle spare) override;
  /// Fails, and invalidates the capture, if any stream of the context is capturing.
  EventHandle record_all(EventHandle spare) override;
  /// Before CUDA 12.5.
  bool blocks_to_record_all() override { return driver_.ctx_record_event == nullptr; }
  void destroy_event(EventHandle event) noexcept override;
  bool is_finished(EventHandle event) override;
  void await(EventHandle event) override;
  void* native_event(EventHandle event) override;
  EventHandle borrow_event(void* native) override;
  void return_event(EventHandle event) noexcept override;
  void wait(QueueHandle queue, EventHandle event) override;

 private:
  template <typename Call>
  CUresult run_on(QueueHandle queue, const Call& call) const noexcept;
  template <typename Record>
  EventHandle record_with(EventHandle spare, const char* call, const Record& record);
  CUresult ask_if_capturing(CUstream stream, bool& is_capturing) const;
  void look_for_reset() const;

  const Context& context_;
  const Driver& driver_;
  /// Threads that queue inside cuEventRecord hold a lock that cuStreamCreate and cuEventCreate
  /// need. Eight busy ones are enough to keep those calls from ever returning.
  Throttle recording_;
  Events events_{context_};
};

}  // namespace streampool::cuda
