#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "pool/adaptors/external_memory.hpp"
#include "pool/adaptors/observer.hpp"
#include "pool/caching/caching_allocator.hpp"

namespace streampool::engine {

class DebugAdaptor;
class OverflowAdaptor;
class RecordingAdaptor;

/// A caching allocator under the adaptors that a pool's settings call for. Its calls take the
/// program's addresses, and throw kInvalidPointer for one that is no live block.
class AllocatorStack {
 public:
  /// `observer` may be null.
  AllocatorStack(const PoolContext& context, const Settings& settings, Observer* observer,
                 Owner& owner, const TrimPool& trim_pool);

  /// Whether calls may go straight to the caching allocator.
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  CachingAllocator& core() { return core_; }
  Allocator& top() { return *top_; }
  /// Null unless the pool is recorded.
  [[nodiscard]] Observer* observer() const { return observer_; }
  /// Null unless the pool is over the program's own memory.
  [[nodiscard]] const ExternalMemory* external() const { return external_.get(); }
  /// Null unless the knob `overflow` is set.
  [[nodiscard]] OverflowAdaptor* overflow() const { return overflow_; }

  /// 0 is out-of-memory.
  Address allocate(std::size_t size, std::size_t alignment, Timeline& queue) {
    return is_plain_ ? core_.allocate(size, alignment, size, queue)
                     : top_->allocate({size, alignment}, size, queue).address;
  }
  /// The same, but from host pages alone. 0 too if the pool has no overflow.
  Address allocate_overflow(std::size_t size, std::size_t alignment, Timeline& queue);
  void deallocate(Address address, Timeline& queue) {
    top_->deallocate({address, &block_at(address)}, queue);
  }
  /// With no queue. The block's other users are still waited for, and so is the queue that
  /// allocated it, as far as `Timeline::cover_from_outside` goes.
  void deallocate_on_host(Address address);
  Block& block_at(Address address);
  /// As `Allocator::split`. False if that did nothing.
  bool split(Address address, Address boundary) {
    return top_->split({address, &block_at(address)}, boundary) != nullptr;
  }
  /// As `CachingAllocator::whole_pages_of`, of the block at `address`.
  Extent whole_pages_of(Address address, Extent part) {
    const Block& block = block_at(address);
    return block.address == address ? core_.whole_pages_of(block, part) : Extent{};
  }
  void set_tag(Address address, std::string_view tag) {
    top_->set_tag({address, &block_at(address)}, tag);
  }

  /// The calling thread's, if the pool keeps call sites.
  [[nodiscard]] CallSiteId find_call_site() const {
    const CallSiteFinder find = core_.settings().find_call_site;
    return find != nullptr ? find() : kNoCallSite;
  }
  /// For a request that has failed for good. No layer can tell that from a try.
  void note_out_of_memory(std::size_t size, Timeline& queue) noexcept;
  void note_brought_home();

  /// From now on it refuses allocations, and no layer touches the pool's memory.
  void pause();
  /// With `is_zeroed`, every live block of the core is all zeros.
  void resume(bool is_zeroed) noexcept;

  /// Runs `call` while no layer touches the live blocks' memory.
  void with_blocks_untouched(const std::function<void()>& call);

  // These do nothing without the debug knob, and are as DebugAdaptor's.
  bool release_quarantine(int failures);
  void excuse_from_leaks(Address address);
  void report_on_drop();

 private:
  template <typename Layer, typename... Arguments>
  Layer& push(Arguments&&... arguments);
  [[nodiscard]] std::size_t room() const;
  [[noreturn]] void reject_pointer(Address address);

  /// It outlives the core, whose entries in the process's maps are at its shadow addresses.
  const std::unique_ptr<ExternalMemory> external_;
  CachingAllocator core_;
  Allocator* top_ = &core_;
  DebugAdaptor* debug_ = nullptr;
  OverflowAdaptor* overflow_ = nullptr;
  RecordingAdaptor* recording_ = nullptr;
  bool is_plain_ = false;
  Observer* const observer_;
  /// No adaptor calls another as it is destroyed, so their order does not matter.
  std::vector<std::unique_ptr<Allocator>> adaptors_;
};

}  // namespace streampool::engine
