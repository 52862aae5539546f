// Steps that put other pages under live blocks. Meanwhile those hold no physical byte.
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "test/oracle/machine.hpp"

namespace streampool::oracle {
namespace {

/// False, with nothing thrown, if the call is refused with that code and those words.
bool is_accepted(const std::function<void()>& library, ErrorCode code, std::string_view words) {
  try {
    library();
    return true;
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string::npos) {
      return false;
    }
    throw;
  }
}

}  // namespace

void Machine::require_refusal(const std::function<void()>& library, std::string_view words) {
  bool is_allowed = false;
  call([&] { is_allowed = is_accepted(library, ErrorCode::invalid_argument, words); });
  if (is_allowed) oracle_.report("not refused, though " + std::string(words));
}

void Machine::allocate_while_paused(PoolRecord& pool, const Step& step, const Lane* lane) {
  const std::optional<Pool> handle = pool.handle();
  if (!handle) return;
  const auto allocate = [&] {
    (void)(step.way == Way::kSync ? handle->allocate_sync(step.size)
                                  : handle->allocate(step.size, *lane->queue));
  };
  require_refusal(allocate, "the pool is paused");
}

bool Machine::may_have_segments(const PoolRecord& pool) {
  const Way device = devices_.at(pool.device).way;
  return pool.kind != MemoryKind::device || pool.way == Way::kExternal ||
         pool.knobs.find("mapping=off") != std::string::npos ||
         pool.knobs.find("max_poolable_size") != std::string::npos || device == Way::kNoMapping ||
         device == Way::kFewAddresses || oracle_.has_seen_fault;
}

void Machine::for_each_block_of(const PoolRecord& pool,
                                const std::function<void(BlockRecord&)>& visit) {
  oracle_.consult([&] {
    for (Slot<BlockRecord>& slot : blocks_) {
      const Slot<BlockRecord>::Hold block = slot.take();
      if (block->pool == &pool) visit(*block);
    }
  });
}

void Machine::release_for_moving(PoolRecord& pool) {
  for_each_block_of(pool, [&](BlockRecord& block) {
    block.contents = oracle_.contents.write_anew(block.extent);
    oracle_.bytes.free(block.extent, 0);
  });
}

void Machine::bring_home(PoolRecord& pool) {
  const std::optional<Pool> handle = pool.handle();
  if (!handle || is_spread_ || pool.overflow == 0) return;
  std::size_t moved = 0;
  const auto bring = [&] { moved += handle->bring_home(); };
  if (pool.is_paused) return require_refusal(bring, "the pool is paused");
  if (capturing_.share()->announcement) return require_refusal(bring, "a graph is being captured");

  resume();
  release_for_moving(pool);
  const Intent intent{.pool = pool.number, .limit = pool.limit, .is_pausing = true};
  // After a failure the blocks may be touched only once the call has been made again.
  if (call(bring, intent) != Outcome::kDone) call(bring, intent);
  pool.may_be_zeroed = pool.must_be_zeroed = false;
  check_contents(pool, /*has_moved=*/false);
  if (moved != 0) count(&Tally::homecomings);
  const std::size_t left = handle->overflow_stats().reserved_bytes;
  // Blocks that a graph may use stay.
  if (left != 0 && tally_.graphs == 0) audit_out_of_memory(pool, left, default_alignment);
}

void Machine::pause_pool(const Step& step) {
  PoolRecord* const pool = pools_.at(step.pool);
  const std::optional<Pool> handle = pool != nullptr ? pool->handle() : std::nullopt;
  if (!handle || is_spread_) return;
  const PauseMode mode = step.other != 0 ? PauseMode::drop : PauseMode::keep;
  const auto pause = [&] { handle->pause(mode); };
  if (!pool->is_paused && capturing_.share()->announcement) {
    if (!may_have_segments(*pool)) require_refusal(pause, "a graph is being captured");
    return;
  }

  resume();
  const bool was_paused = pool->is_paused;
  if (!was_paused) release_for_moving(*pool);
  bool is_done = false;
  const Outcome outcome =
      call([&] { is_done = is_accepted(pause, ErrorCode::unsupported, "paused"); },
           {.pool = pool->number, .limit = pool->limit, .is_pausing = true});
  if (outcome == Outcome::kDone && !is_done && !may_have_segments(*pool)) {
    oracle_.report("a pool of mapped memory refused to pause");
  }
  pool->is_paused = handle->is_paused();
  if (is_done && !pool->is_paused) oracle_.report("a pause left the pool running");
  if (!was_paused) pool->may_be_zeroed = pool->is_paused && mode == PauseMode::drop;
  pool->must_be_zeroed = is_done && pool->may_be_zeroed;
  if (!pool->is_paused) return check_contents(*pool, /*has_moved=*/false);

  oracle_.consult([&] { oracle_.bytes.forget_graph_work(pool->number); });
  if (oracle_.has_seen_fault) return;
  if (!is_done) oracle_.report("a pause that failed left the pool paused");
  oracle_.consult([&] {
    if (oracle_.bytes.bytes_of(pool->number) != 0) throw Finding("a paused pool holds memory");
  });
}

void Machine::resume_pool(PoolRecord& pool) {
  const std::optional<Pool> handle = pool.handle();
  if (!handle || is_spread_) return;
  if (pool.is_paused && capturing_.share()->announcement) {
    return require_refusal([&] { handle->resume(); }, "a graph is being captured");
  }
  if (pool.is_paused) resume();
  const Outcome outcome = call([&] { handle->resume(); },
                               {.pool = pool.number, .limit = pool.limit, .is_pausing = true});
  if (handle->is_paused()) {
    if (outcome == Outcome::kDone) oracle_.report("a resume left the pool paused");
    if (outcome == Outcome::kOutOfMemory) {
      audit_out_of_memory(pool, handle->paused_bytes(), default_alignment);
    }
  } else if (std::exchange(pool.is_paused, false)) {
    count(&Tally::resumes);
    check_contents(pool, /*has_moved=*/true);
  }
}

// The blocks hold their bytes again, with no copy still under way.
void Machine::check_contents(const PoolRecord& pool, bool has_moved) {
  for_each_block_of(pool, [&](const BlockRecord& block) {
    const bool is_right =
        (pool.may_be_zeroed && oracle_.contents.is_zero(block.extent)) ||
        (!pool.must_be_zeroed && oracle_.contents.holds(block.extent, block.contents));
    if (!is_right) throw Finding("a block has the wrong contents after its pages have moved");
    std::set<Address> pages;
    oracle_.bytes.collect_pages(block.extent, pages);
    std::set<std::size_t> sides;
    for (const Address page : pages) sides.insert(oracle_.bytes.pages().at(page).pool);
    if (sides.size() > 1) throw Finding("a block is partly in host pages");
    if (has_moved) oracle_.bytes.require_idle(block.extent, Order::kHost);
    oracle_.bytes.keep(block.extent);
  });
}

}  // namespace streampool::oracle
