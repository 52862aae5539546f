#include "pool/pause/pauser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/overflow/overflow_adaptor.hpp"
#include "pool/provider/commands.hpp"

namespace streampool::engine {
namespace {

using Bound = Quota::Bound;
using Cause = Failure::Cause;

std::string describe(std::size_t bytes) {
  return fmt::format("{} bytes ({:.1f} MiB)", bytes, static_cast<double>(bytes) / kMiB);
}

/// By the heaps' addresses, so that a window need not be mapped for its block to be copied.
LiveSpans find_live_spans(CachingAllocator& core) {
  HeapSnapshot snapshot{.has_items = true};
  core.inspect(snapshot);
  std::vector<Extent> blocks;
  for (const HeapSnapshot::Item& item : snapshot.items) {
    if (item.state != HeapSnapshot::State::kLive) continue;
    if (item.pieces.empty()) blocks.push_back(item.extent);
    blocks.insert(blocks.end(), item.pieces.begin(), item.pieces.end());
  }
  return LiveSpans(std::move(blocks));
}

}  // namespace

Pauser::Pauser(AllocatorStack& stack, const TrimPool& trim_pool)
    : stack_(stack),
      core_(stack.core()),
      trim_pool_(trim_pool),
      host_copy_(core_.device().backend().memory_of(MemoryKind::kHost)),
      evacuation_(core_, host_copy_) {}

Pauser::~Pauser() {
  logging_failure("dropping a pool", [&] {
    const LockGuard lock(mutex_);
    evacuation_.settle();
    host_copy_.release();
  });
}

void Pauser::exclusively(const std::function<void()>& call) {
  if (holder_ == std::this_thread::get_id()) {
    throw Failure(Cause::kInvalidArgument,
                  "a pause callback can neither pause nor resume its pool, nor release the host "
                  "copy");
  }
  const LockGuard lock(mutex_);
  holder_ = std::this_thread::get_id();
  const ScopeGuard holding([&] { holder_ = std::thread::id(); });
  call();
}

void Pauser::while_running(std::string_view action, const std::function<void()>& call) {
  exclusively([&] {
    if (is_paused()) {
      throw Failure(
          Cause::kInvalidArgument,
          fmt::format("the pool is paused, and cannot be {} until it is resumed", action));
    }
    check_no_capture(action);
    call();
  });
}

void Pauser::pause(PauseMode mode, const AwaitWork& await_work) {
  exclusively([&] {
    assume_held(mutex_);
    if (is_paused()) {
      // A failure may have left it some of its memory.
      leave();
      return core_.device().releases().flush();
    }
    check_support(mode);
    check_no_capture("paused");
    notify(&Callbacks::before_pause);
    try {
      prepare(mode, await_work);
      ScopeGuard leaving([&] {
        assume_held(mutex_);
        try_resume();
      });
      leave();
      leaving.dismiss();
    } catch (...) {
      // Not in a guard, since the program's callback may throw anything.
      if (!is_paused()) notify(&Callbacks::after_resume);
      throw;
    }
  });
}

void Pauser::prepare(PauseMode mode, const AwaitWork& await_work) {
  OverflowAdaptor* const overflow = stack_.overflow();
  if (overflow != nullptr) overflow->finish_work();
  // Before, so that the debug knob can check every block, and after, for other threads' frees.
  await_work();
  stack_.pause();
  ScopeGuard pausing([&] { stack_.resume(/*is_zeroed=*/false); });
  check_no_exports();
  await_work();
  core_.trim(kUnlimited);
  check_no_segments();
  LiveSpans spans = find_live_spans(core_);
  if (mode == PauseMode::kKeep) reserve_host_copy(spans.bytes());
  evacuation_.begin(mode, std::move(spans));
  pausing.dismiss();
  if (stack_.observer() != nullptr) stack_.observer()->on_paused(mode == PauseMode::kKeep);
}

// Overflow's host pages stay, and those that were brought home become such pages again.
void Pauser::leave() {
  const std::size_t left = stack_.overflow() != nullptr ? stack_.overflow()->leave_device() : 0;
  if (left != 0) {
    throw Failure(Cause::kOutOfMemory,
                  fmt::format("out of memory: a pause lacks {} of host memory for the blocks that "
                              "were brought home. The pool is still running",
                              describe(left)));
  }
  evacuation_.leave();
  has_dropped_contents_ = evacuation_.mode() == PauseMode::kDrop;
}

void Pauser::reserve_host_copy(std::size_t bytes) {
  std::size_t missing = host_copy_.grow_to(bytes);
  if (missing == 0) return;
  core_.device().siblings(MemoryKind::kHost).trim(missing, nullptr);
  missing = host_copy_.grow_to(bytes);
  if (missing == 0) return;
  throw Failure(Cause::kOutOfMemory,
                fmt::format("out of memory: a pause has to save {}, and lacks {} of host memory. "
                            "The pool is still running",
                            describe(bytes), describe(missing)));
}

void Pauser::resume(const AwaitWork& await_work) {
  exclusively([&] {
    assume_held(mutex_);
    if (!is_paused()) return;
    check_no_capture("resumed");
    ScopeGuard resuming([&] {
      assume_held(mutex_);
      evacuation_.leave();
    });
    // Pages whose blocks have been freed since the pause need no memory.
    core_.trim(kUnlimited);
    if (!try_resume()) {
      evacuation_.leave();
      // Memory that is only pending, here or in other pools, may make the difference.
      await_work();
      core_.trim(kUnlimited);
      trim_siblings(0);
      // The driver needs some room for its own tables too.
      if (!try_resume() && (trim_siblings(kMaxRequest) == 0 || !try_resume())) {
        evacuation_.leave();
        reject_resume();
      }
    }
    resuming.dismiss();
    notify(&Callbacks::after_resume);
  });
}

bool Pauser::try_resume() {
  if (!evacuation_.come_back()) return false;
  if (OverflowAdaptor* const overflow = stack_.overflow()) {
    overflow->return_to_device();
    if (has_dropped_contents_) overflow->zero_blocks();
  }
  if (stack_.observer() != nullptr) stack_.observer()->on_resumed();
  const bool is_dropped_in_part = evacuation_.mode() == PauseMode::kDrop && evacuation_.has_left();
  stack_.resume(std::exchange(has_dropped_contents_, false) || is_dropped_in_part);
  evacuation_.begin(PauseMode::kKeep, {});
  return true;
}

std::size_t Pauser::trim_siblings(std::size_t margin) {
  const Quota& quota = core_.quota();
  const std::size_t needed = paused_bytes();
  if (needed > quota.headroom(Bound::kLimit)) return 0;
  const std::size_t released = quota.make_room(Bound::kBudget, needed, trim_pool_).released_bytes;
  if (quota.missing(Bound::kBudget, needed) != 0) return released;
  return released + quota.make_room(Bound::kDevice, needed + margin, trim_pool_).released_bytes;
}

void Pauser::reject_resume() const {
  const Quota& quota = core_.quota();
  const std::size_t needed = paused_bytes();
  std::string cause = "the driver refuses them, though it reports enough as free";
  std::size_t most = 0;
  for (const auto& [missing, where] :
       {std::pair(less_or_zero(needed, quota.limit()), "under the pool's limit"),
        std::pair(quota.missing(Bound::kBudget, needed), "under the limit that the pool shares"),
        std::pair(quota.missing(Bound::kDevice, needed), "on the device")}) {
    if (missing <= most) continue;
    most = missing;
    cause = fmt::format("lacks {} {}", describe(missing), where);
  }
  throw Failure(Cause::kOutOfMemory,
                fmt::format("out of memory: a resume needs {}, and {}. The pool is still paused",
                            describe(needed), cause));
}

std::size_t Pauser::release_host_copy() {
  std::size_t released = 0;
  exclusively([&] {
    assume_held(mutex_);
    released = release_unneeded_copy();
  });
  return released;
}

std::size_t Pauser::release_unneeded_copy() {
  const bool has_pages = paused_bytes() + core_.quota().reserved() != 0;
  if (is_paused() && evacuation_.mode() == PauseMode::kKeep && has_pages) return 0;
  evacuation_.settle();
  return host_copy_.release();
}

void Pauser::shed() {
  OverflowAdaptor* const overflow = stack_.overflow();
  if (overflow != nullptr && overflow->has_unfinished_work()) {
    exclusively([&] { overflow->finish_work(); });
  }
  if (!is_paused() && host_copy_bytes() == 0) return;
  exclusively([&] {
    assume_held(mutex_);
    evacuation_.settle();
    if (is_paused() && !core_.blocks_to_trim()) core_.trim(kUnlimited);
    release_unneeded_copy();
  });
}

void Pauser::set_callbacks(Callbacks callbacks) {
  auto shared = callbacks.before_pause || callbacks.after_resume
                    ? std::make_shared<const Callbacks>(std::move(callbacks))
                    : nullptr;
  // The old ones go after the lock does: their captures may call the pool.
  const LockGuard lock(table_mutex_);
  callbacks_.swap(shared);
}

void Pauser::notify(std::function<void()> Callbacks::*callback) {
  LockGuard lock(table_mutex_);
  const std::shared_ptr<const Callbacks> callbacks = callbacks_;
  lock.unlock();
  if (callbacks != nullptr && (*callbacks).*callback) ((*callbacks).*callback)();
}

void Pauser::check_support(PauseMode mode) const {
  Backend& backend = core_.device().backend();
  if (!core_.mapper().can_map()) {
    throw Failure(Cause::kUnsupported,
                  "only mapped memory can be paused: that takes a pool of device memory with "
                  "mapping=on, and not one over the program's own");
  }
  commands_of(backend);
  if (mode == PauseMode::kKeep && !host_copy_.is_supported()) {
    throw Failure(Cause::kUnsupported, backend.name() + " has no host memory to save blocks in");
  }
}

void Pauser::check_no_capture(std::string_view action) const {
  if (!core_.device().family().is_capture_announced()) return;
  throw Failure(Cause::kInvalidArgument,
                fmt::format("a pool cannot be {} while a graph is being captured", action));
}

void Pauser::check_no_segments() {
  const std::size_t home = stack_.overflow() != nullptr ? stack_.overflow()->device_bytes() : 0;
  bool has_segments = false;
  core_.mapper().with_pages([&](const PageHeap& pages) {
    has_segments = pages.has_segments() || pages.count_bytes() + home < core_.quota().reserved();
  });
  if (!has_segments) return;
  throw Failure(Cause::kUnsupported,
                "the pool cannot be paused while it has blocks in plain allocations, which would "
                "lose their addresses: those above max_poolable_size, or for which the driver had "
                "no addresses to reserve");
}

void Pauser::check_can_export() const {
  if (!is_paused()) return;
  throw Failure(Cause::kInvalidArgument, "a block cannot be exported while its pool is paused");
}

void Pauser::add_export(std::weak_ptr<const void> lifetime) {
  const LockGuard lock(table_mutex_);
  // Under the lock, so that a pause sees the export or the export sees the pause.
  check_can_export();
  if (exports_.size() >= next_sweep_) {
    std::erase_if(exports_, [](const auto& known) { return known.expired(); });
    next_sweep_ = 2 * exports_.size();
  }
  exports_.insert(std::move(lifetime));
}

void Pauser::check_no_exports() {
  const LockGuard lock(table_mutex_);
  const auto count = std::ranges::count(exports_, false, &std::weak_ptr<const void>::expired);
  if (count == 0) return;
  throw Failure(Cause::kInvalidArgument,
                fmt::format("the pool cannot be paused while other processes may be using its "
                            "blocks: free the {} that it has exported",
                            count));
}

}  // namespace streampool::engine
