#pragma once

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/device/asan_view.hpp"

namespace streampool::engine {

/// Lets the program touch only its live blocks, as far as AddressSanitizer is concerned.
class AsanAdaptor final : public Adaptor {
 public:
  AsanAdaptor(Layers layers, AsanView& view) : Adaptor(layers), view_(view) {}

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    const Allocation allocation = below().allocate(layout, requested, queue);
    if (allocation.block != nullptr) view_.open({allocation.address, requested});
    return allocation;
  }

  void deallocate(Allocation allocation, Timeline& queue) override {
    const Block& block = *allocation.block;
    const Extent extent{allocation.address, block.requested};
    BlockMetadata& metadata = core().metadata();
    // First, since another thread may have the memory as soon as it is free.
    metadata.follows_all_work(block, queue)
        ? view_.close_behind(extent, queue)
        : view_.close(extent, metadata.fence_all_work(block, queue));
    ScopeGuard closing([&] { view_.open(extent); });
    below().deallocate(allocation, queue);
    closing.dismiss();
  }

  void catch_up() override { view_.catch_up(); }

 private:
  AsanView& view_;
};

}  // namespace streampool::engine
