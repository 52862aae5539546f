#include "pool/graph/heap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "pool/base/failure.hpp"
#include "pool/base/invalid_pointer.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

void GraphHeap::add_chunk(Extent chunk, Address region, Fence work) {
  FreeRanges::Range range{.extent = chunk, .region = region, .is_subpage = chunk.size < kMinPage};
  range.hazard.fences.add(work);
  work_.add(work);
  chunks_.emplace(chunk.address, Chunk{chunk, region});
  ScopeGuard adding([&] { chunks_.erase(chunk.address); });
  free_.add(std::move(range));
  adding.dismiss();
}

std::vector<Extent> GraphHeap::chunks() const {
  std::vector<Extent> extents;
  extents.reserve(chunks_.size());
  for (const auto& [address, chunk] : chunks_) extents.push_back(chunk.extent);
  return extents;
}

void GraphHeap::take_empty_chunks(Extent extent,
                                  const std::function<void(Address)>& on_each) noexcept {
  auto next = at_or_before(chunks_, extent.address);
  if (next == chunks_.end()) next = chunks_.begin();
  while (next != chunks_.end() && next->first < extent.end()) {
    const Extent chunk = next->second.extent;
    const auto last_block = at_or_before(live_, chunk.end() - 1);
    if (last_block != live_.end() && last_block->second.range.extent.overlaps(chunk)) {
      ++next;
      continue;
    }
    on_each(chunk.address);
    next = chunks_.erase(next);
  }
}

std::vector<Extent> GraphHeap::unused_parts(Extent extent) const {
  std::vector<Extent> parts;
  auto next = at_or_before(chunks_, extent.address);
  if (next == chunks_.end()) next = chunks_.begin();
  for (; next != chunks_.end() && next->first < extent.end(); ++next) {
    const Extent chunk = next->second.extent;
    if (chunk.size < kMinPage) continue;
    Address from = chunk.address;
    const auto add_up_to = [&](Address end) {
      if (end >= from + kMinPage) parts.push_back({from, end - from});
    };
    auto block = at_or_before(live_, std::max(chunk.address, extent.address));
    if (block == live_.end()) block = live_.begin();
    if (block != live_.end() && block->first <= extent.address) from = std::max(from, block->first);
    for (; block != live_.end() && block->first < chunk.end() && from <= extent.end(); ++block) {
      add_up_to(block->first);
      from = std::max(from, block->second.range.extent.end());
    }
    if (from <= extent.end()) add_up_to(chunk.end());
  }
  return parts;
}

void GraphHeap::split_chunk(Address boundary) {
  Chunk& lower = at_or_before(chunks_, boundary)->second;
  chunks_.emplace(boundary, Chunk{{boundary, lower.extent.end() - boundary}, lower.region});
  lower.extent.size = boundary - lower.extent.address;
}

void GraphHeap::join_chunk(Address boundary) noexcept {
  const auto upper = chunks_.find(boundary);
  std::prev(upper)->second.extent.size += upper->second.extent.size;
  chunks_.erase(upper);
}

Address GraphHeap::allocate(std::size_t size, std::size_t alignment, const Position& position,
                            bool has_room) {
  forget_ended_captures(position.capture());
  const std::size_t rounded = round_up(size, size_step(alignment));
  const bool is_subpage_only = has_room && rounded < kMinPage;
  std::optional<FreeRanges::Range> range =
      free_.take(rounded, alignment, position, is_subpage_only);
  if (!range) {
    work_.drop_finished();
    for (const Fence fence : work_) {
      if (fence.timeline == position.framework()) continue;
      fence.timeline->close_late(fence.epoch, DeviceEvent::kIfHarmless);
      fence.timeline->poll();
    }
    free_.merge(position);
    range = free_.take(rounded, alignment, position, is_subpage_only);
  }
  if (!range) return 0;
  const Address address = range->extent.address;
  Block block{.range = std::move(*range), .requested = size};
  block.capture = position.capture();
  block.lineage = position.lineage();
  Timeline* const origin = position.queue() != nullptr ? position.queue() : position.framework();
  if (origin != nullptr) block.origin.emplace(*origin);
  live_.emplace(address, std::move(block));
  return address;
}

GraphHeap::Block& GraphHeap::block_at(Address address) {
  const auto found = live_.find(address);
  if (found != live_.end()) return found->second;
  const std::optional<Extent> outer = find_block(address);
  if (outer) throw_inside_block(address, outer->address);
  throw_already_free(address);
}

// All work on a block that is freed at `position`.
Hazard GraphHeap::cover(const Block& block, const Position& position) {
  Hazard hazard = block.range.hazard;
  position.summarize(hazard);
  Timeline* const queue = position.queue();
  if (queue != nullptr) hazard.fences.add(queue->cover());
  if (queue == nullptr) hazard.add_owner(position.framework());
  if (queue != nullptr && queue->is_host() && block.origin) {
    block.origin->for_each(
        [&](Timeline& origin) { hazard.fences.add(origin.cover_from_outside()); });
  }
  if (block.capture != kNoCapture && block.capture != position.capture()) {
    hazard.add({block.capture, Hazard::kAnywhere});
  }
  for (const User& user : block.users) {
    bool is_still_capturing = false;
    user.queue.for_each([&](Timeline& timeline) {
      const std::optional<CapturePoint> point = timeline.capture_point();
      if (point) hazard.add(*point);
      if (point && point->capture == user.capture) {
        is_still_capturing = true;
        hazard.before_capture.add(timeline.now());
      } else if (&timeline != queue) {
        // A framework's own fence would not keep the block from that queue's captured work.
        Timeline& awaited = timeline.is_framework() ? timeline.whole_device() : timeline;
        hazard.fences.add(awaited.close_from_outside());
      }
    });
    if (user.capture != kNoCapture && !is_still_capturing) {
      hazard.add({user.capture, Hazard::kAnywhere});
    }
  }
  return hazard;
}

Extent GraphHeap::deallocate(Address address, const Position& position) {
  const Block& block = block_at(address);
  const Extent extent = block.range.extent;
  FreeRanges::Range range{extent, block.range.region, cover(block, position),
                          block.range.is_subpage};
  work_.add(range.hazard.fences);
  work_.add(range.hazard.before_capture);
  live_.erase(address);
  // The block is free whatever happens. A range that is lost comes back with its chunk.
  logging_failure("freeing a graph's block",
                  [&] { free_.add_and_merge(std::move(range), position); });
  return extent;
}

void GraphHeap::record_use(Address address, Timeline& queue, CaptureId capture) {
  std::vector<User>& users = block_at(address).users;
  const auto known = std::ranges::find_if(users, [&](const User& user) {
    return user.queue.timeline() == &queue && user.capture == capture;
  });
  if (known != users.end()) return known->queue.renew();
  users.push_back({QueueUser(queue), capture});
}

void GraphHeap::note_work_at(Address address, const Position& position) {
  position.summarize(block_at(address).range.hazard);
}

void GraphHeap::note_earlier_work(Address address, Fence fence, const Lineage* capturing) {
  Block& block = block_at(address);
  const bool is_origin = capturing != nullptr && capturing == block.lineage &&
                         capturing->point().capture == block.capture;
  if (!is_origin) block.range.hazard.before_capture.add(fence);
}

std::shared_ptr<const void> GraphHeap::lifetime_of(Address address) {
  std::shared_ptr<const void>& lifetime = block_at(address).lifetime;
  if (lifetime == nullptr) lifetime = std::make_shared<char>();
  return lifetime;
}

void GraphHeap::set_call_site(Address address, CallSiteId site) noexcept {
  if (const auto found = live_.find(address); found != live_.end()) found->second.call_site = site;
}

void GraphHeap::for_each_block(Extent extent,
                               const std::function<void(Extent, CallSiteId)>& visit) const {
  for (auto block = live_.lower_bound(extent.address);
       block != live_.end() && block->first < extent.end(); ++block) {
    visit(block->second.range.extent, block->second.call_site);
  }
}

std::optional<Extent> GraphHeap::find_block(Address address) const {
  const auto found = at_or_before(live_, address);
  if (found == live_.end() || !found->second.range.extent.contains(address)) return std::nullopt;
  return Extent{found->first, found->second.requested};
}

std::vector<Extent> GraphHeap::live_blocks() const {
  std::vector<Extent> blocks;
  blocks.reserve(live_.size());
  for (const auto& [address, block] : live_) blocks.push_back({address, block.requested});
  return blocks;
}

// They come in the order of their addresses.
void GraphHeap::check_restorable(std::span<const Extent> blocks) const {
  Address floor = 0;
  for (const Extent block : blocks) {
    Address reached = block.address;
    auto chunk = at_or_before(chunks_, block.address);
    const Address region = chunk != chunks_.end() ? chunk->second.region : 0;
    for (; chunk != chunks_.end() && chunk->second.extent.contains(reached) &&
           chunk->second.region == region && reached - block.address < block.size;
         ++chunk) {
      reached = chunk->second.extent.end();
    }
    if (block.size == 0 || block.size > reached - block.address || block.address < floor ||
        block.address % kMinAlignment != 0) {
      throw Failure(Failure::Cause::kInvalidArgument,
                    fmt::format("the {} bytes at {:#x} were no block of this graph memory, or "
                                "overlap another that is to be restored",
                                block.size, block.address));
    }
    floor = block.end();
  }
}

void GraphHeap::restore(std::vector<Extent> blocks, Timeline& host) {
  std::ranges::sort(blocks, {}, &Extent::address);
  check_restorable(blocks);
  while (!live_.empty()) deallocate(live_.begin()->first, Position(host));
  for (const Extent block : blocks) {
    live_.emplace(
        block.address,
        Block{.range = free_.take_at({block.address, round_up(block.size, kMinAlignment)}),
              .requested = block.size});
  }
}

void GraphHeap::add_witness(CaptureId capture, Timeline& queue) {
  std::vector<TimelineTable::Pin>& known = witnesses_[capture];
  if (std::ranges::find(known, &queue, &TimelineTable::Pin::get) == known.end()) {
    known.push_back(TimelineTable::pin(queue));
  }
}

void GraphHeap::forget_ended_captures(CaptureId present) {
  for (auto next = witnesses_.begin(); next != witnesses_.end();) {
    const CaptureId capture = next->first;
    const auto has_seen_end = [&](const auto& queue) { return queue->has_seen_end_of(capture); };
    const bool has_ended = capture != present && std::ranges::any_of(next->second, has_seen_end);
    ++next;
    if (has_ended) forget_capture(capture);
  }
}

void GraphHeap::forget_capture(CaptureId capture) {
  if (witnesses_.erase(capture) == 0) return;
  free_.forget(capture);
  for (auto& [address, block] : live_) {
    block.range.hazard.forget(capture);
    if (block.capture == capture) block.capture = kNoCapture;
    for (User& user : block.users) {
      if (user.capture == capture) user.capture = kNoCapture;
    }
  }
}

}  // namespace streampool::engine
