#include "backends/cuda/events.hpp"

#include <cstddef>
#include <tuple>
#include <utility>

namespace streampool::cuda {
namespace {

constexpr std::size_t kMaxUnused = 1024;

}  // namespace

Events::Events(const Context& context) : context_(context), driver_(context.driver()) {
  unused_.reserve(kMaxUnused);
}

Events::~Events() {
  for (const std::unique_ptr<Event>& event : unused_) {
    destroy(*event);
  }
}

std::unique_ptr<Event> Events::create() {
  auto event = std::make_unique<Event>(Event{.context = &context_});
  const CUresult result =
      context_.invoke(driver_.event_create, &event->native, CU_EVENT_DISABLE_TIMING);
  driver_.check(result, "cuEventCreate");
  event->generation = context_.generation();
  return event;
}

std::unique_ptr<Event> Events::take() {
  LockGuard lock(mutex_);
  while (!unused_.empty()) {
    std::unique_ptr<Event> event = std::move(unused_.back());
    unused_.pop_back();
    if (event->generation == context_.last_seen_generation()) {
      return event;
    }
  }
  lock.unlock();
  return create();
}

void Events::give_back(std::unique_ptr<Event> event) noexcept {
  if (const LockGuard lock(mutex_); unused_.size() < kMaxUnused) {
    unused_.push_back(std::move(event));
    return;
  }
  destroy(*event);
}

void Events::destroy(const Event& event) noexcept {
  if (!event.is_lost()) {
    std::ignore = context_.invoke(driver_.event_destroy, event.native);
  }
}

}  // namespace streampool::cuda
