#include "pool/stack/allocator_stack.hpp"

#include <string>
#include <utility>

#include "pool/adaptors/asan.hpp"
#include "pool/adaptors/call_sites.hpp"
#include "pool/adaptors/idle_limit.hpp"
#include "pool/adaptors/recording.hpp"
#include "pool/adaptors/unpooled.hpp"
#include "pool/adaptors/zeroing.hpp"
#include "pool/base/failure.hpp"
#include "pool/base/invalid_pointer.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/debug/debug_adaptor.hpp"
#include "pool/overflow/overflow_adaptor.hpp"

namespace streampool::engine {
namespace {

void check_can_overflow(const PoolContext& context, Mapping mapping) {
  PageProvider* const pages = context.device.pages();
  Backend& backend = context.device.backend();
  if (pages == nullptr || !pages->has_host_pages()) {
    throw Failure(Failure::Cause::kUnsupported,
                  "overflow is set, but " + backend.name() + " cannot map host memory");
  }
  if (context.page_provider(mapping) == nullptr) {
    throw Failure(Failure::Cause::kUnsupported, "overflow is set, and needs mapping=on");
  }
}

}  // namespace

template <typename Layer, typename... Arguments>
Layer& AllocatorStack::push(Arguments&&... arguments) {
  auto layer =
      std::make_unique<Layer>(Adaptor::Layers{*top_, core_}, std::forward<Arguments>(arguments)...);
  top_ = adaptors_.emplace_back(std::move(layer)).get();
  return static_cast<Layer&>(*top_);
}

AllocatorStack::AllocatorStack(const PoolContext& context, const Settings& settings,
                               Observer* observer, Owner& owner, const TrimPool& trim_pool)
    : external_(context.external ? std::make_unique<ExternalMemory>(*context.external, owner)
                                 : nullptr),
      core_(context, settings, owner, trim_pool),
      observer_(observer) {
  AsanView* const asan = context.asan_view(settings.mapping);
  if (settings.max_poolable_size != kUnlimited) push<UnpooledAdaptor>(trim_pool);
  if (external_ != nullptr) push<ExternalMemoryAdaptor>(*external_);
  if (settings.overflow != 0 && context.kind == MemoryKind::kDevice && external_ == nullptr) {
    check_can_overflow(context, settings.mapping);
    overflow_ = &push<OverflowAdaptor>();
  }
  if (settings.debug) {
    // It tells the sanitizer and clears blocks by itself, since guards need other treatment.
    debug_ = &push<DebugAdaptor>(context, asan);
  } else {
    if (asan != nullptr) push<AsanAdaptor>(*asan);
    // Whole words are filled faster, but the sanitizer allows no byte past the block.
    if (settings.zero_init) push<ZeroingAdaptor>(asan != nullptr ? 1 : kMinAlignment);
  }
  if (settings.max_idle != kUnlimited || settings.capacity == 0) push<IdleLimitAdaptor>(trim_pool);
  if (settings.find_call_site != nullptr) push<CallSiteAdaptor>();
  if (observer != nullptr) recording_ = &push<RecordingAdaptor>(*observer);
  // Overflow keeps its blocks off the plain path by itself.
  is_plain_ = adaptors_.size() == (overflow_ != nullptr ? 1 : 0) &&
              settings.min_bucket_size <= kMinAlignment;
}

Address AllocatorStack::allocate_overflow(std::size_t size, std::size_t alignment,
                                          Timeline& queue) {
  if (overflow_ == nullptr) return 0;
  if (recording_ != nullptr) recording_->note_room(room());
  return OverflowAdaptor::divert([&] {
           return top_->allocate({size, alignment}, size, queue);
         })
      .address;
}

// The most that the pool could have reserved now.
std::size_t AllocatorStack::room() const {
  return core_.quota().reserved() + core_.quota().fresh_headroom();
}

void AllocatorStack::note_brought_home() {
  if (recording_ == nullptr) return;
  if (overflow_->reserved_bytes() != 0) recording_->note_room(room());
  recording_->note_brought_home();
}

void AllocatorStack::deallocate_on_host(Address address) {
  Block& block = block_at(address);
  if (!block.fence.timeline->is_host())
    core_.set_fence(block, block.fence.timeline->cover_from_outside());
  top_->deallocate({address, &block}, core_.device().timelines().host());
}

Block& AllocatorStack::block_at(Address address) {
  Block* const block = top_->find(address);
  if (block == nullptr) reject_pointer(address);
  return *block;
}

void AllocatorStack::reject_pointer(Address address) {
  const std::optional<RegionMap::Region> region =
      RegionMap::find(external_ != nullptr ? external_->to_shadow(address) : address);
  if (region && region->owner != &core_.owner())
    throw_invalid_pointer(address, "is foreign: it belongs to another pool");
  // It knows a freed block even if the memory has gone back since, or has become part of another.
  if (debug_ != nullptr) debug_->reject_if_freed(address);
  if (!region) {
    throw_invalid_pointer(address,
                          "is foreign: it does not come from this pool, or has long been freed");
  }
  const std::optional<Extent> block = top_->find_containing(address);
  if (!block) throw_already_free(address);
  throw_inside_block(address, block->address,
                     debug_ != nullptr ? debug_->describe_stacks_of(block->address) : "");
}

void AllocatorStack::note_out_of_memory(std::size_t size, Timeline& queue) noexcept {
  if (observer_ == nullptr) return;
  logging_failure("recording a failed request",
                  [&] { observer_->on_out_of_memory(size, queue, room(), find_call_site()); });
}

void AllocatorStack::pause() {
  if (debug_ != nullptr) debug_->pause();
  core_.set_paused(true);
}

void AllocatorStack::resume(bool is_zeroed) noexcept {
  if (debug_ != nullptr) debug_->resume(is_zeroed);
  core_.set_paused(false);
}

void AllocatorStack::with_blocks_untouched(const std::function<void()>& call) {
  if (debug_ == nullptr) return call();
  debug_->pause();
  const ScopeGuard pausing([&] { debug_->resume(/*is_zeroed=*/false); });
  call();
}

bool AllocatorStack::release_quarantine(int failures) {
  return debug_ != nullptr && debug_->release_quarantine(failures);
}

void AllocatorStack::excuse_from_leaks(Address address) {
  if (debug_ != nullptr) debug_->excuse_from_leaks(address);
}

void AllocatorStack::report_on_drop() {
  if (debug_ == nullptr) return;
  debug_->report_leaks("as it is dropped");
  debug_->check_all();
}

}  // namespace streampool::engine
