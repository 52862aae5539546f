#include "backends/cuda/peer_copies.hpp"

namespace streampool::cuda {
namespace {

void order_after(Streams& waiting, QueueHandle waiter, Streams& leading, QueueHandle leader) {
  const EventHandle event = leading.record(leader, EventHandle::kNone);
  const ScopeGuard recording([&] { leading.destroy_event(event); });
  waiting.wait(waiter, event);
}

}  // namespace

bool PeerCopies::try_copy(QueueHandle queue, const Pointer& to, const Pointer& from,
                          std::size_t size) {
  const bool is_target_remote = is_out_of_reach(to, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  if (!is_target_remote && !is_out_of_reach(from, CU_MEM_ACCESS_FLAGS_PROT_READ)) {
    return false;
  }
  if (to.type != from.type || to.ordinal == from.ordinal) {
    copy_on(remote(is_target_remote ? to.ordinal : from.ordinal), queue, to.address, from.address,
            size);
    return true;
  }
  CUcontext target = context_of(to);
  CUcontext source = context_of(from);
  const CUresult result = context_.run_relaxed(queue, [&] {
    return driver_.memcpy_peer_async(to.address, target, from.address, source, size,
                                     to_stream(queue));
  });
  driver_.check_range(result, "cuMemcpyPeerAsync", {to.address, size});
  return true;
}

bool PeerCopies::is_out_of_reach(const Pointer& pointer, CUmemAccess_flags needed) const {
  if (pointer.type != PointerType::kDevice || pointer.ordinal == context_.ordinal()) {
    return false;
  }
  const CUmemLocation here{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = context_.ordinal()};
  unsigned long long granted = 0;
  const CUresult result = context_.invoke(driver_.mem_get_access, &granted, &here, pointer.address);
  // It fails for all but mappings.
  return result == CUDA_SUCCESS ? (granted & needed) != needed : pointer.context == nullptr;
}

PeerCopies::Remote& PeerCopies::remote(int ordinal) {
  const LockGuard lock(mutex_);
  return remotes_.try_emplace(ordinal, driver_, ordinal).first->second;
}

CUcontext PeerCopies::context_of(const Pointer& pointer) {
  if (pointer.context != nullptr) {
    return pointer.context;
  }
  return pointer.ordinal == context_.ordinal() ? context_.handle()
                                               : remote(pointer.ordinal).context.handle();
}

// The peer copy is only between two devices' memory. For the rest the owner copies, on a new
// stream: a shared one would make unrelated queues wait for each other.
void PeerCopies::copy_on(Remote& owner, QueueHandle queue, Address to, Address from,
                         std::size_t size) {
  const QueueHandle side = owner.streams.create_queue();
  const ScopeGuard creating([&] { owner.streams.destroy_queue(side); });
  order_after(owner.streams, side, streams_, queue);
  const CUresult result =
      owner.context.invoke(driver_.memcpy_async, to, from, size, to_stream(side));
  order_after(streams_, queue, owner.streams, side);
  driver_.check_range(result, "cuMemcpyAsync", {to, size});
}

}  // namespace streampool::cuda
