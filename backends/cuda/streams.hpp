#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "backends/cuda/context.hpp"
#include "backends/cuda/events.hpp"
#include "backends/cuda/throttle.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::cuda {

/// A queue handle is a CUstream or kGreenDefaultQueue. The default streams are those of this
/// context, whichever one is current. A primary context also takes its green contexts' streams.
class Streams final : public engine::QueueProvider {
 public:
  explicit Streams(const Context& context) : context_(context), driver_(context.driver()) {}

  /// The stream does not synchronize with the legacy default stream.
  engine::QueueHandle create_queue() override;
  void destroy_queue(engine::QueueHandle queue) override;
  void synchronize(engine::QueueHandle queue) override;
  bool is_idle(engine::QueueHandle queue) override;
  /// The task must not throw or call CUDA, nor may its destructor, and it may hold up the tasks of
  /// other streams. Once the context has faulted it is neither run nor destroyed.
  void submit(engine::QueueHandle queue, std::function<void()> task) override;

  engine::QueueHandle canonical(engine::QueueHandle queue) override;
  bool is_per_thread(engine::QueueHandle queue) override;
  void check_queue(engine::QueueHandle queue) override;
  std::optional<std::uint64_t> identify(engine::QueueHandle queue) override;
  bool is_capturing(engine::QueueHandle queue) override;

  engine::EventHandle record(engine::QueueHandle queue, engine::EventHandle spare) override;
  /// Fails, and voids the capture, if any stream of the context is capturing.
  engine::EventHandle record_all(engine::EventHandle spare) override;
  /// Before CUDA 12.5.
  bool blocks_to_record_all() override { return driver_.ctx_record_event == nullptr; }
  void destroy_event(engine::EventHandle event) noexcept override;
  bool is_finished(engine::EventHandle event) override;
  void await(engine::EventHandle event) override;
  void* native_event(engine::EventHandle event) override;
  engine::EventHandle borrow_event(void* native) override;
  void return_event(engine::EventHandle event) noexcept override;
  void wait(engine::QueueHandle queue, engine::EventHandle event) override;
  void pause(std::chrono::nanoseconds duration) override;

 private:
  template <typename Call>
  CUresult run_on(engine::QueueHandle queue, const Call& call) const noexcept;
  template <typename Record>
  engine::EventHandle record_with(engine::EventHandle spare, const char* call,
                                  const Record& record);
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
