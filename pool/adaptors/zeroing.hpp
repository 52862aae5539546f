#pragma once

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

/// Clears each new block, in its queue's order.
class ZeroingAdaptor final : public Adaptor {
 public:
  /// It clears whole multiples of `step`.
  ZeroingAdaptor(Layers layers, std::size_t step) : Adaptor(layers), step_(step) {}

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    const Allocation allocation = below().allocate(layout, requested, queue);
    if (allocation.block == nullptr) return {};
    ScopeGuard allocating([&] { abandon(allocation, queue); });
    core().device().fill({allocation.address, round_up(requested, step_)}, std::byte{0}, queue);
    // Another queue may free the block unused, and its next owner must come after the fill.
    core().set_fence(*allocation.block, queue.cover());
    allocating.dismiss();
    return allocation;
  }

  Block* split(Allocation allocation, Address boundary) override {
    return below().split(allocation, boundary);
  }

 private:
  const std::size_t step_;
};

}  // namespace streampool::engine
