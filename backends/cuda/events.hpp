#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// What an event handle points to.
struct Event {
  CUevent native = nullptr;
  /// Null if it is the program's.
  const Context* context = nullptr;
  std::uint64_t generation = 0;

  /// Whether a reset has destroyed it, and ended its work. The driver would crash on it then.
  [[nodiscard]] bool is_lost() const {
    return context != nullptr && context->generation() != generation;
  }
};

/// Makes a context's events, and keeps unused ones.
class Events {
 public:
  explicit Events(const Context& context);
  Events(const Events&) = delete;
  Events& operator=(const Events&) = delete;
  ~Events();

  /// One that was never recorded.
  std::unique_ptr<Event> create();
  /// A cached or new one, of the context's last seen generation.
  std::unique_ptr<Event> take();
  void give_back(std::unique_ptr<Event> event) noexcept;

 private:
  void destroy(const Event& event) noexcept;

  const Context& context_;
  const Driver& driver_;

  Mutex mutex_;
  /// Never grows past its first capacity, so that `give_back` cannot throw.
  std::vector<std::unique_ptr<Event>> unused_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::cuda
