#include "pool/device.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "pool/failure.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {

void fill_with_zeros(Backend& backend, QueueHandle queue, Extent memory) {
  // Drivers fill faster by the word.
  static constexpr std::array<std::byte, 4> kZeros{};
  CommandProvider& commands = commands_of(backend);
  commands.fill(queue, memory,
                std::span(kZeros).first(std::min(kZeros.size(), commands.largest_fill_pattern())));
}

Device::Device(std::unique_ptr<Backend> backend, Family& family)
    : backend_(std::move(backend)), family_(family), timelines_(*backend_, family) {
  if (PageProvider* const pages = backend_->pages()) pages_.emplace(*pages);
}

Device::~Device() {
  logging_failure("dropping a device", [&] {
    if (own_queue_) backend_->queues().destroy_queue(*own_queue_);
  });
}

Stamp Device::clear(Extent memory, Timeline& queue) {
  if (queue.is_host()) {
    const QueueHandle own = own_queue();
    fill_with_zeros(*backend_, own, memory);
    backend_->queues().synchronize(own);
  } else {
    fill_with_zeros(queue.backend(), queue.queue(), memory);
  }
  return queue.cover();
}

QueueHandle Device::own_queue() {
  const std::lock_guard lock(mutex_);
  if (!own_queue_) own_queue_ = backend_->queues().create_queue();
  return *own_queue_;
}

bool Device::add_peer(Device& peer) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(peers_, &peer) != 0) return true;
  peers_.reserve(peers_.size() + 1);
  peer.backend().set_peer_access(*backend_, true);
  Undo enabling([&] { peer.backend().set_peer_access(*backend_, false); });
  // The peer's backend's own pages: through `pages()`, two devices would each wait for the other.
  PageProvider* const theirs = peer.backend().pages();
  if (pages_ && theirs != nullptr && !pages_->add_peer(*theirs)) return false;
  enabling.keep();
  peers_.push_back(&peer);
  return true;
}

void Device::remove_peer(Device& peer) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(peers_, &peer) == 0) return;
  PageProvider* const theirs = peer.backend().pages();
  if (pages_ && theirs != nullptr) pages_->remove_peer(*theirs);
  peer.backend().set_peer_access(*backend_, false);
  std::erase(peers_, &peer);
}

bool Device::has_peer(const Device& peer) {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(peers_, &peer) != 0;
}

CommandProvider& commands_of(Backend& backend) {
  if (backend.commands() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported, backend.name() + " can neither copy nor fill");
  }
  return *backend.commands();
}

}  // namespace streampool::engine
