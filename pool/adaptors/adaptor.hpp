#pragma once

#include <utility>

#include "pool/caching/caching_allocator.hpp"

namespace streampool::engine {

/// A layer that adds one feature, and passes every other call to the layer below.
class Adaptor : public Allocator {
 public:
  /// `core` is the lowest layer.
  struct Layers {
    Allocator& below;
    CachingAllocator& core;
  };

  explicit Adaptor(Layers layers) : layers_(layers) {}

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    return below().allocate(layout, requested, queue);
  }
  void deallocate(Allocation allocation, Timeline& queue) override {
    below().deallocate(allocation, queue);
  }
  void release(Block& block, FenceSet work) override { below().release(block, std::move(work)); }
  /// A layer that can bear a split has to say so.
  Block* split(Allocation /*allocation*/, Address /*boundary*/) override { return nullptr; }
  Block* find(Address address) override { return below().find(address); }
  std::optional<Extent> find_containing(Address address) override {
    return below().find_containing(address);
  }
  void set_tag(Allocation allocation, std::string_view tag) override {
    below().set_tag(allocation, tag);
  }
  void set_limit(std::size_t limit) override { below().set_limit(limit); }
  Trimmed trim(std::size_t bytes) override { return below().trim(bytes); }
  void catch_up() override { below().catch_up(); }
  void inspect(HeapSnapshot& snapshot) override { below().inspect(snapshot); }

 protected:
  [[nodiscard]] Allocator& below() const { return layers_.below; }
  [[nodiscard]] CachingAllocator& core() const { return layers_.core; }

  /// Frees a new block whose fill has failed, and may be under way. On the host, that needs no
  /// further driver call.
  void abandon(Allocation allocation, Timeline& queue) const {
    core().set_fence(*allocation.block,
                     queue.is_host() ? queue.whole_device().now() : queue.try_close());
    below().deallocate(allocation, core().device().timelines().host());
  }

 private:
  const Layers layers_;
};

}  // namespace streampool::engine
