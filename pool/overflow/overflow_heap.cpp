#include "pool/overflow/overflow_heap.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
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

bool OverflowHeap::is_empty() {
  bool has_pages = false;
  core_.mapper().with_pages([&](const PageHeap& pages) { has_pages = pages.count_bytes() != 0; });
  return !has_pages && !is_busy_;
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

std::vector<Extent> OverflowHeap::runs_on(Side side, std::span<const Extent> blocks) {
  std::vector<Extent> runs;
  core_.mapper().with_pages([&](const PageHeap& pages) {
    for (const Extent page : pages.pages()) {
      if (pages.is_foreign(page.address) != (side == Side::kDevice)) continue;
      const auto block = std::ranges::upper_bound(blocks, page.address, {}, &Extent::end);
      const bool is_tied = block != blocks.end() && block->address < page.address;
      if (is_tied && !runs.empty() && runs.back().end() == page.address) {
        runs.back().size += page.size;
      } else {
        runs.push_back(page);
      }
    }
  });
  return runs;
}

std::size_t OverflowHeap::bytes_on_host(std::span<const Extent> blocks) {
  std::size_t bytes = 0;
  for (const Extent run : runs_on(Side::kHost, blocks)) {
    for (auto block = std::ranges::lower_bound(blocks, run.address, {}, &Extent::address);
         block != blocks.end() && block->address < run.end(); ++block) {
      bytes += block->size;
    }
  }
  return bytes;
}

bool OverflowHeap::move(Extent run, Side side) {
  finish_work();
  // From here on, no other thread can trim the pages.
  set_busy(true);
  ScopeGuard moving([&] { finish_work(); });
  bool is_copied = false;
  if (create_targets(run, side)) {
    core_.mapper().with_pages([&](PageHeap& pages) { is_copied = copy_to_targets(pages); });
  }
  moving.dismiss();
  finish_work();
  return is_copied;
}

bool OverflowHeap::create_targets(Extent run, Side side) {
  std::vector<Extent> sources = core_.mapper().pages();
  std::erase_if(sources, [&](Extent page) { return !run.contains(page.address); });
  moves_.reserve(sources.size());
  (side == Side::kDevice ? pool_ : core_).mapper().with_pages([&](PageHeap& pages) {
    for (const Extent page : sources) {
      const std::optional<PageHeap::LoosePage> target = pages.create_loose(page.size);
      if (!target) return;
      moves_.push_back({page, *target});
    }
  });
  return !sources.empty() && moves_.size() == sources.size();
}

bool OverflowHeap::copy_to_targets(PageHeap& pages) {
  const QueueHandle copying = queue();
  for (Move& move : moves_) {
    move.scratch = pages.map_loose(move.target).value_or(Extent{});
    if (move.scratch.size == 0) return false;
    commands_of(backend_).copy(copying, move.scratch.address, move.page.address, move.page.size);
  }
  backend_.queues().synchronize(copying);
  for (const Move& move : moves_) pages.vacate(move.page);
  are_targets_filled_ = true;
  return true;
}

void OverflowHeap::set_busy(bool is_busy) {
  core_.mapper().set_frozen(is_busy);
  is_busy_ = is_busy;
}

void OverflowHeap::finish_work() {
  if (!is_busy_) return;
  if (queue_ && !are_targets_filled_) backend_.queues().synchronize(*queue_);
  core_.mapper().with_pages([&](PageHeap& pages) { finish_moves(pages); });
  set_busy(false);
}

// Or gives them up, if their copies failed: the program may have written to the pages since.
void OverflowHeap::finish_moves(PageHeap& pages) {
  for (; !moves_.empty(); moves_.pop_back()) {
    Move& move = moves_.back();
    if (move.scratch.size != 0) pages.unmap_loose(std::exchange(move.scratch, {}));
    if (!are_targets_filled_) {
      pages.destroy_loose(move.target);
    } else if (!pages.refill_with(move.page, move.target)) {
      throw Failure(Failure::Cause::kDriver,
                    "the driver has no memory to map a page that has moved: its blocks keep their "
                    "contents, but must not be touched until the call is made again");
    }
  }
  are_targets_filled_ = false;
}

void OverflowHeap::zero() {
  finish_work();
  set_busy(true);
  for (const Extent page : core_.mapper().pages()) fill_with(std::byte{0}, backend_, queue(), page);
  finish_work();
}

}  // namespace streampool::engine
