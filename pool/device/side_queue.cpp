#include "pool/device/side_queue.hpp"

#include <algorithm>
#include <thread>

#include "pool/base/scope_guard.hpp"
#include "pool/order/poll_deadline.hpp"
#include "pool/provider/commands.hpp"

namespace streampool::engine {
namespace {

/// A guard's copy takes some microseconds, and the shortest sleep several times that.
constexpr int kPollsBeforeSleep = 64;

}  // namespace

SideQueue::SideQueue(Backend& backend, TimelineTable& timelines) : backend_(backend) {
  MemoryProvider* const memory = backend.memory_of(MemoryKind::kHost);
  if (memory != nullptr) pinned_ = memory->allocate(kBufferSize);
  ScopeGuard allocating([&] {
    if (pinned_) memory->deallocate({*pinned_, kBufferSize});
  });
  if (!pinned_) ordinary_.resize(kBufferSize);
  const QueueHandle queue = backend.queues().create_queue();
  ScopeGuard creating([&] { backend.queues().destroy_queue(queue); });
  timeline_ = &timelines.promise(queue);
  creating.dismiss();
  allocating.dismiss();
}

SideQueue::~SideQueue() {
  logging_failure("dropping a device", [&] {
    const LockGuard lock(mutex_);
    backend_.queues().destroy_queue(handle());
    if (pinned_ && has_finished()) {
      backend_.memory_of(MemoryKind::kHost)->deallocate({*pinned_, kBufferSize});
    }
  });
}

void SideQueue::fill(Extent memory, std::byte value, std::chrono::nanoseconds timeout) {
  const LockGuard lock(mutex_);
  run([&] { fill_with(value, backend_, handle(), memory); }, timeout);
}

void SideQueue::read(Extent memory, const Reader& reader, std::chrono::nanoseconds timeout) {
  const LockGuard lock(mutex_);
  const Address buffer = pinned_.value_or(reinterpret_cast<Address>(ordinary_.data()));
  for (Address start = memory.address; start < memory.end(); start += kBufferSize) {
    const std::size_t size = std::min(kBufferSize, memory.end() - start);
    run([&] { commands_of(backend_).copy(handle(), buffer, start, size); }, timeout);
    reader(start, {reinterpret_cast<const std::byte*>(buffer), size});
  }
}

void SideQueue::run(const std::function<void()>& enqueue, std::chrono::nanoseconds timeout) {
  if (!has_finished()) throw HeldUp(work_);
  enqueue();
  work_ = timeline_->close();
  PollDeadline waiting(backend_.queues(), timeout);
  for (int polls = 0; !has_finished(); ++polls) {
    if (polls < kPollsBeforeSleep) {
      std::this_thread::yield();
    } else if (!waiting.pause()) {
      throw HeldUp(work_);
    }
  }
}

bool SideQueue::has_finished() {
  timeline_->poll();
  return work_.is_finished();
}

}  // namespace streampool::engine
