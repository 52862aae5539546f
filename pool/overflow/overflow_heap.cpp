#include "pool/overflow/overflow_heap.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "pool/base/failure.hpp"
#include "pool/provider/commands.hpp"

namespace streampool::engine {
namespace {

// With no spare blocks in its caches, all that is free is in its central heap.
Settings settings_for_overflow(const Settings& pool) {
  return {.limit = pool.overflow,
          .mapping = Mapping::kOn,
          .max_pending = pool.max_pending,
          .max_wait = pool.max_wait,
          .capacity = 1,
          .min_bucket_size = pool.min_bucket_size};
}

}  // namespace

MemoryInfo HostPageSupply::info() {
  const MemoryInfo host = host_.info();
  return {std::min(host.free_bytes, bytes_), std::min(host.total_bytes, bytes_)};
}

OverflowHeap::OverflowHeap(CachingAllocator& pool)
    : pool_(pool),
      backend_(pool.device().backend()),
      supply_(*backend_.memory_of(MemoryKind::kHost), pool.settings().overflow),
      core_({.device = pool.device(), .host_pages = &supply_},
            settings_for_overflow(pool.settings()), pool.owner(), trim_) {}

OverflowHeap::~OverflowHeap() {
  logging_failure("dropping a pool", [&] {
    if (queue_) backend_.queues().destroy_queue(*queue_);
  });
}

QueueHandle OverflowHeap::queue() {
  if (!queue_) queue_ = backend_.queues().create_queue();
  return *queue_;
}

bool OverflowHeap::has_address(Address address) {
  bool is_own = false;
  core_.mapper().with_pages([&](const PageHeap& pages) { is_own = pages.has_reserved(address); });
  return is_own;
}

Trimmed OverflowHeap::trim() {
  const std::size_t before = device_bytes();
  const Trimmed trimmed = core_.trim(kUnlimited);
  return {less_or_zero(before, device_bytes()), trimmed.pending_bytes};
}

bool OverflowHeap::move_all_to(Side side) {
  finish_work();
  std::vector<Extent> elsewhere;
  core_.mapper().with_pages([&](const PageHeap& pages) {
    elsewhere = pages.pages();
    std::erase_if(elsewhere, [&](Extent page) {
      return pages.is_foreign(page.address) == (side == Side::kDevice);
    });
  });
  return std::ranges::all_of(elsewhere, [&](Extent page) { return move(page, side); });
}

bool OverflowHeap::move(Extent page, Side side) {
  std::optional<PageHeap::LoosePage> target;
  (side == Side::kDevice ? pool_ : core_).mapper().with_pages([&](PageHeap& pages) {
    target = pages.create_loose(page.size);
  });
  if (!target) return false;
  Move& started = move_.emplace(Move{page, *target});
  set_busy(true);
  bool had_room = true;
  core_.mapper().with_pages([&](PageHeap& pages) {
    // Another thread may have freed its blocks and trimmed it.
    if (pages.has_page(page)) had_room = copy_to_target(started, pages);
  });
  finish_work();
  return had_room;
}

bool OverflowHeap::copy_to_target(Move& move, PageHeap& pages) {
  const QueueHandle copying = queue();
  move.scratch = pages.map_loose(move.target).value_or(Extent{});
  if (move.scratch.size == 0) return false;
  commands_of(backend_).copy(copying, move.scratch.address, move.page.address, move.page.size);
  backend_.queues().synchronize(copying);
  pages.unmap_loose(std::exchange(move.scratch, {}));
  pages.vacate(move.page);
  move.has_contents = true;
  return true;
}

void OverflowHeap::set_busy(bool is_busy) {
  core_.mapper().set_frozen(is_busy);
  is_busy_ = is_busy;
}

void OverflowHeap::finish_work() {
  if (!is_busy_) return;
  const bool may_have_commands = !move_ || move_->scratch.size != 0;
  if (queue_ && may_have_commands) backend_.queues().synchronize(*queue_);
  if (move_) finish_move(*move_);
  move_.reset();
  set_busy(false);
}

// Or gives it up, if its copy failed: the program may have written to the page since.
void OverflowHeap::finish_move(Move& move) {
  core_.mapper().with_pages([&](PageHeap& pages) {
    if (move.scratch.size != 0) pages.unmap_loose(std::exchange(move.scratch, {}));
    if (!move.has_contents) return pages.destroy_loose(move.target);
    if (pages.refill_with(move.page, move.target)) return;
    throw Failure(Failure::Cause::kDriver,
                  "the driver has no memory to map a page that has moved: its blocks keep their "
                  "contents, but must not be touched until the call is made again");
  });
}

void OverflowHeap::zero() {
  finish_work();
  set_busy(true);
  for (const Extent page : core_.mapper().pages()) fill_with(std::byte{0}, backend_, queue(), page);
  finish_work();
}

}  // namespace streampool::engine
