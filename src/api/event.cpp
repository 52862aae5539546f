#include "streampool/event.hpp"

#include "pool/order/interruption.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"

namespace streampool {

using detail::Access;
using detail::translate_errors;

Event Event::wrap(const Device& device, void* native_event) {
  if (native_event == nullptr) detail::reject_argument("the event is null");
  return Event(detail::make_state<detail::EventState>(Access::state(device), native_event));
}

Device Event::device() const { return Access::handle<Device>(state_->device()); }

void* Event::native() const {
  return translate_errors([&] { return state_->native(); });
}

bool Event::is_finished() const {
  const bool is_finished =
      translate_errors([&] { return state_->device()->queues().is_finished(state_->handle()); });
  if (is_finished) engine::Timeline::finish_all(state_->history());
  return is_finished;
}

void Event::synchronize() const {
  translate_errors(
      [&] { engine::await_interruptibly(state_->device()->queues(), state_->handle()); });
  engine::Timeline::finish_all(state_->history());
}

}  // namespace streampool
