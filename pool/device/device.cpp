#include "pool/device/device.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/device/side_queue.hpp"

namespace streampool::engine {

Device::Device(std::unique_ptr<Backend> backend, Family& family)
    : backend_(std::move(backend)), family_(family), timelines_(*backend_, family) {
  family.count_device();
  if (PageProvider* const pages = backend_->pages()) pages_.emplace(*pages);
  if (AsanView::is_available()) {
    const bool has_threads = backend_->contents_of(MemoryKind::kDevice) == Contents::kOrdinary;
    asan_view_ = std::make_shared<AsanView>(family, has_threads ? &backend_->queues() : nullptr);
  }
}

Device::~Device() {
  logging_failure("dropping a device", [&] {
    const LockGuard lock(mutex_);
    if (own_queue_) backend_->queues().destroy_queue(*own_queue_);
  });
}

AsanView* Device::asan_view(MemoryKind kind) const {
  if (asan_view_ == nullptr) return nullptr;
  const Contents contents = backend_->contents_of(kind);
  return contents == Contents::kOutOfReach || contents == Contents::kOnDevice ? nullptr
                                                                              : asan_view_.get();
}

void Device::fill(Extent memory, std::byte value, Timeline& queue) {
  if (!queue.is_host()) return fill_with(value, queue.backend(), queue.queue(), memory);
  const QueueHandle own = own_queue();
  fill_with(value, *backend_, own, memory);
  backend_->queues().synchronize(own);
}

SideQueue& Device::side_queue() {
  const LockGuard lock(mutex_);
  if (side_queue_ == nullptr) side_queue_ = std::make_unique<SideQueue>(*backend_, timelines_);
  return *side_queue_;
}

QueueHandle Device::own_queue() {
  const LockGuard lock(mutex_);
  if (!own_queue_) own_queue_ = backend_->queues().create_queue();
  return *own_queue_;
}

bool Device::add_peer(Device& peer) {
  const LockGuard lock(mutex_);
  if (std::ranges::count(peers_, &peer) != 0) return true;
  peers_.reserve(peers_.size() + 1);
  peer.backend().set_peer_access(*backend_, true);
  ScopeGuard enabling([&] { peer.backend().set_peer_access(*backend_, false); });
  // The peer's backend's own pages: through `pages()`, two devices would each wait for the other.
  PageProvider* const theirs = peer.backend().pages();
  if (pages_ && theirs != nullptr && !pages_->add_peer(*theirs)) return false;
  enabling.dismiss();
  peers_.push_back(&peer);
  return true;
}

void Device::remove_peer(Device& peer) {
  const LockGuard lock(mutex_);
  if (std::ranges::count(peers_, &peer) == 0) return;
  PageProvider* const theirs = peer.backend().pages();
  if (pages_ && theirs != nullptr) pages_->remove_peer(*theirs);
  peer.backend().set_peer_access(*backend_, false);
  std::erase(peers_, &peer);
}

bool Device::has_peer(const Device& peer) {
  const LockGuard lock(mutex_);
  return std::ranges::count(peers_, &peer) != 0;
}

}  // namespace streampool::engine
