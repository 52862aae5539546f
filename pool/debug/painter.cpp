#include "pool/debug/painter.hpp"

#include <cstring>
#include <span>

#include "pool/device/side_queue.hpp"

namespace streampool::engine {

Painter::Painter(Device& device, MemoryKind kind, std::chrono::nanoseconds timeout)
    : device_(device),
      contents_(device.backend().contents_of(kind)),
      timeout_(timeout),
      side_queue_(is_on_host() || contents_ == Contents::kOutOfReach ? nullptr
                                                                     : &device.side_queue()) {}

void Painter::paint(Extent memory, std::byte value, Timeline& queue) const {
  if (contents_ == Contents::kOutOfReach) return;
  const bool may_write_now = queue.is_host() ? is_on_host()
                                             : contents_ == Contents::kOrdinary &&
                                                   queue.backend().queues().is_idle(queue.queue());
  may_write_now ? paint_idle(memory, value) : device_.fill(memory, value, queue);
}

void Painter::paint_idle(Extent memory, std::byte value) const {
  if (side_queue_ != nullptr) {
    side_queue_->fill(memory, value, timeout_);
  } else if (is_on_host()) {
    std::memset(reinterpret_cast<void*>(memory.address), std::to_integer<int>(value), memory.size);
  }
}

std::optional<Painter::Damage> Painter::find_damage(Extent memory, std::byte value) const {
  std::optional<Damage> damage;
  const auto examine = [&](Address start, std::span<const std::byte> found) {
    if (found[0] == value && std::memcmp(found.data(), found.data() + 1, found.size() - 1) == 0) {
      return;
    }
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (found[index] == value) continue;
      if (!damage) damage = Damage{{start + index, 0}};
      damage->span.size = start + index + 1 - damage->span.address;
      ++damage->byte_count;
    }
  };
  if (side_queue_ != nullptr) {
    side_queue_->read(memory, examine, timeout_);
  } else if (is_on_host()) {
    examine(memory.address, {reinterpret_cast<const std::byte*>(memory.address), memory.size});
  }
  return damage;
}

}  // namespace streampool::engine
