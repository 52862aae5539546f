#include "pool/pool.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/graph/table.hpp"
#include "pool/order/poll_deadline.hpp"
#include "pool/overflow/overflow_adaptor.hpp"
#include "pool/pause/pauser.hpp"

namespace streampool::engine {

Pool::Pool(const PoolContext& context, const Settings& settings, Observer* observer)
    : device_(context.device),
      stack_(context, settings, observer, *this, trim_),
      graphs_(std::make_unique<GraphTable>(stack_)),
      pauser_(std::make_unique<Pauser>(stack_, trim_)),
      on_device_(device_.siblings(context.kind), trim_) {
  if (context.budget) in_budget_.emplace(context.budget->pools(), trim_);
  if (settings.release_after && !context.external) {
    ticker_.emplace(*settings.release_after / policy::kReleaseTicks,
                    [this] { idle_release_.tick(); });
  }
}

Pool::~Pool() = default;

Address Pool::retry(std::size_t size, std::size_t alignment, Timeline& queue, Retries retries) {
  while (recover_from_oom(size, retries)) {
    if (const Address address = stack_.allocate(size, alignment, queue)) return address;
  }
  const Address address = stack_.allocate_overflow(size, alignment, queue);
  if (address == 0) stack_.note_out_of_memory(size, queue);
  return address;
}

template <typename Queue>
Address Pool::allocate_in_graph(std::size_t size, std::size_t alignment, Queue& queue,
                                Timeline& timeline, const std::shared_ptr<GraphHeap>& heap) {
  core().mapper().check_not_paused();
  const auto take = [&](GraphTable::Source source) {
    return graphs_->allocate(heap, size, alignment, queue, source);
  };
  Retries retries = first_try();
  Address address = take(GraphTable::Source::kDevice);
  while (address == 0 && recover_from_oom(size, retries))
    address = take(GraphTable::Source::kDevice);
  if (address == 0 && stack_.overflow() != nullptr) address = take(GraphTable::Source::kOverflow);
  if (address == 0) {
    stack_.note_out_of_memory(size, timeline);
  } else if (const CallSiteId site = stack_.find_call_site()) {
    graphs_->set_call_site(address, site);
  }
  return address;
}

Address Pool::allocate(std::size_t size, std::size_t alignment, Timeline& queue,
                       const std::shared_ptr<GraphHeap>& heap) {
  return allocate_in_graph(size, alignment, queue, queue, heap);
}

Address Pool::allocate(std::size_t size, std::size_t alignment, CapturingQueue queue,
                       const std::shared_ptr<GraphHeap>& heap) {
  const auto capturing = device_.family().note_capturing_call();
  return allocate_in_graph(size, alignment, queue, queue.earlier, heap);
}

// After an allocation has failed. True if it is worth trying again.
bool Pool::recover_from_oom(std::size_t size, Retries& retries) {
  OverflowAdaptor* const overflow = stack_.overflow();
  // Each request of a spike would otherwise wait for graphs that are alive and well.
  const bool awaits_graphs =
      size <= core().quota().capacity() && (overflow == nullptr || !overflow->is_in_use());
  bool has_helped = graphs_->retry() || (overflow != nullptr && overflow->await_device_pages()) ||
                    (awaits_graphs && await_dropped_graph(retries.dropped_graphs)) ||
                    stack_.release_quarantine(++retries.failures);
  if (!has_helped) {
    retries.failures = 0;
    has_helped = ask_program_for_memory(size);
  }
  if (has_helped) core().reclaim_all();
  return has_helped;
}

// The driver tells of a graph's end a moment after the program has destroyed it, and until then
// nothing tells it from a graph that lives. True if the count of dropped ones has changed.
bool Pool::await_dropped_graph(std::uint64_t& dropped_graphs) {
  const Family& family = device_.family();
  PollDeadline deadline(device_.backend().queues(),
                        std::min(core().settings().max_wait, policy::kLongestGraphNotice));
  while (family.dropped_graph_count() == dropped_graphs) {
    if (family.graph_count() == dropped_graphs || !deadline.pause()) return false;
  }
  dropped_graphs = family.dropped_graph_count();
  return true;
}

bool Pool::ask_program_for_memory(std::size_t size) {
  // An allocation inside a handler fails plainly, or the two could call each other without end.
  static thread_local bool is_in_handler = false;
  LockGuard lock(handler_mutex_);
  const std::shared_ptr<const OutOfMemoryHandler> handler = handler_;
  lock.unlock();
  if (handler == nullptr || is_in_handler) return false;
  is_in_handler = true;
  const ScopeGuard entering([] { is_in_handler = false; });
  return (*handler)(size);
}

void Pool::set_out_of_memory_handler(OutOfMemoryHandler handler) {
  auto shared = handler ? std::make_shared<const OutOfMemoryHandler>(std::move(handler)) : nullptr;
  // The old one goes after the lock does: its captures may call the pool.
  const LockGuard lock(handler_mutex_);
  handler_.swap(shared);
}

void Pool::deallocate_any(Address address, Timeline& queue) {
  if (!graphs_->deallocate(address, queue)) stack_.deallocate(address, queue);
}

void Pool::deallocate(Address address, CapturingQueue queue) {
  graphs_->deallocate(address, queue);
}

void Pool::deallocate_on_host(Address address) {
  if (!graphs_->deallocate(address, device_.timelines().host())) stack_.deallocate_on_host(address);
}

void Pool::record_use(Address address, Timeline& queue) {
  if (!graphs_->record_use(address, queue)) core().add_user(stack_.block_at(address), queue);
}

void Pool::record_use(Address address, CapturingQueue queue) {
  graphs_->record_use(address, queue);
}

void Pool::set_tag(Address address, std::string_view tag) {
  // Snapshots show a graph's memory, and not the blocks in it.
  if (graphs_->lifetime_of(address) == nullptr) stack_.set_tag(address, tag);
}

CallSiteId Pool::call_site_of(Address address) {
  return graphs_->holds(address) ? graphs_->call_site_of(address)
                                 : core().metadata().call_site_of(stack_.block_at(address));
}

std::weak_ptr<const void> Pool::lifetime_of(Address address) {
  const std::shared_ptr<const void> in_graph = graphs_->lifetime_of(address);
  return in_graph != nullptr ? in_graph : core().metadata().lifetime_of(stack_.block_at(address));
}

std::optional<Extent> Pool::find_block(Address address) {
  return graphs_->holds(address) ? graphs_->find_block(address)
                                 : stack_.top().find_containing(address);
}

Trimmed Pool::trim(std::size_t bytes) {
  device_.releases().flush();
  const std::size_t held = core().quota().reserved() + core().mapper().vacant_bytes();
  if (bytes == 0 || held + overflow_bytes() == 0) return {};
  graphs_->retry();
  const Trimmed trimmed = stack_.top().trim(bytes);
  device_.releases().flush();
  return trimmed;
}

std::size_t Pool::overflow_bytes() {
  return stack_.overflow() != nullptr ? stack_.overflow()->reserved_bytes() : 0;
}

std::size_t Pool::bring_home(const std::function<void()>& await_work) {
  OverflowAdaptor* const overflow = stack_.overflow();
  if (overflow == nullptr) return 0;
  const auto make_room = [&](std::size_t bytes) {
    const Quota& quota = core().quota();
    const std::size_t room = std::min(quota.headroom(), quota.ask_device().free_bytes);
    if (room < bytes) core().trim(quota.with_excess(bytes - room));
    for (const Quota::Bound bound : {Quota::Bound::kBudget, Quota::Bound::kDevice})
      quota.make_room(bound, bytes, trim_);
  };
  std::size_t moved = 0;
  pauser_->while_running("brought home", [&] {
    // First, so that no block can overflow into its pages after the wait.
    overflow->close();
    overflow->finish_work();
    // Freed blocks too may be under work.
    const bool may_move = overflow->reserved_bytes() != 0;
    if (may_move) await_work();
    graphs_->retry();
    stack_.with_blocks_untouched([&] {
      // Another thread's free may have queued a fill with poison.
      if (may_move && core().settings().debug) await_work();
      if (may_move) moved = overflow->bring_home(make_room);
    });
    device_.releases().flush();
    stack_.note_brought_home();
  });
  return moved;
}

void Pool::set_limit(std::size_t limit) {
  stack_.top().set_limit(limit);
  trim_to(limit);
}

void Pool::reset_peaks() {
  core().reset_peaks();
  if (stack_.overflow() != nullptr) stack_.overflow()->reset_peak();
}

HeapSnapshot Pool::inspect(bool has_items) {
  HeapSnapshot snapshot{.has_items = has_items};
  stack_.top().inspect(snapshot);
  return snapshot;
}

}  // namespace streampool::engine
