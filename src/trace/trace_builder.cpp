#include "src/trace/trace_builder.hpp"

#include <algorithm>
#include <utility>

namespace streampool::trace {
namespace {

Operation free_of(const Operation& alloc, std::uint16_t queue) {
  return {.bytes = alloc.bytes,
          .slot = alloc.slot,
          .queue = queue,
          .action = Action::free,
          .crosses_queues = queue != alloc.queue};
}

}  // namespace

void TraceBuilder::add_alloc(std::uint64_t id, Operation alloc) {
  const auto [entry, is_new] = blocks_.try_emplace(id);
  if (!is_new) throw TraceError("alloc of id {}, which is still live", id);
  check_request("alloc", alloc.bytes);
  alloc.slot = block_slots_.take();
  entry->second = alloc;
  trace_.operations.push_back(alloc);
  live_bytes_ += alloc.bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
}

void TraceBuilder::add_free(std::uint64_t id, std::uint64_t bytes, std::uint16_t queue) {
  const auto entry = find_block("free", id);
  const Operation& alloc = entry->second;
  if (bytes != alloc.bytes) {
    throw TraceError("free of id {} gives {} bytes, but its alloc gave {}", id, bytes, alloc.bytes);
  }
  trace_.operations.push_back(free_of(alloc, queue));
  block_slots_.give_back(alloc.slot);
  live_bytes_ -= alloc.bytes;
  blocks_.erase(entry);
}

void TraceBuilder::add_use(std::uint64_t id, std::uint16_t queue) {
  trace_.operations.push_back(
      {.slot = find_block("use", id)->second.slot, .queue = queue, .action = Action::use});
}

void TraceBuilder::add_tag(std::uint64_t id, std::string_view tag) {
  const std::uint32_t slot = find_block("tag", id)->second.slot;
  const std::size_t index = tags_.try_emplace(std::string(tag), tags_.size()).first->second;
  if (index == limits_.tags) {
    throw TraceError("more than {} different tags, the limit", limits_.tags);
  }
  trace_.operations.push_back({.bytes = index, .slot = slot, .action = Action::tag});
}

void TraceBuilder::add_mark(std::uint64_t id, std::uint16_t queue) {
  const auto [entry, is_new] = marks_.try_emplace(id);
  if (!is_new) throw TraceError("mark {} is made again before it is done", id);
  entry->second = {.slot = mark_slots_.take(), .queue = queue, .action = Action::mark};
  trace_.operations.push_back(entry->second);
  marks_by_queue_[queue].push_back(id);
}

void TraceBuilder::add_wait(std::uint64_t id, std::uint16_t queue) {
  trace_.operations.push_back(
      {.slot = find_mark("wait", id).slot, .queue = queue, .action = Action::wait});
}

void TraceBuilder::add_done(std::uint64_t id, Action action) {
  const Operation mark = find_mark("done", id);
  trace_.operations.push_back({.slot = mark.slot, .action = action});
  for (std::deque<std::uint64_t>& ids = marks_by_queue_[mark.queue]; marks_.contains(id);
       ids.pop_front()) {
    mark_slots_.give_back(marks_.extract(ids.front()).mapped().slot);
  }
}

void TraceBuilder::add_trim(std::uint64_t bytes) {
  trace_.operations.push_back({.bytes = bytes, .action = Action::trim});
}

void TraceBuilder::add_limit(std::uint64_t bytes) {
  trace_.operations.push_back({.bytes = bytes, .action = Action::limit});
}

void TraceBuilder::add_site(std::uint64_t id, std::string_view place) {
  if (place.empty()) throw TraceError("site {} has no place", id);
  if (!sites_.try_emplace(id, static_cast<std::uint32_t>(trace_.sites.size())).second) {
    throw TraceError("site {} is described again", id);
  }
  if (sites_.size() > limits_.sites)
    throw TraceError("more than {} sites, the limit", limits_.sites);
  trace_.sites.push_back({.place = std::string(place)});
}

void TraceBuilder::add_source(std::uint64_t id, std::string_view source) {
  std::string& known = trace_.sites[find_site("source", id)].source;
  if (!known.empty()) throw TraceError("site {} has its source already", id);
  known = source;
}

void TraceBuilder::add_at(std::optional<std::uint64_t> id) {
  trace_.operations.push_back({.slot = id ? find_site("at", *id) : 0, .action = Action::at});
}

void TraceBuilder::add_fail(std::uint64_t bytes, std::uint16_t queue,
                            std::optional<std::uint64_t> room) {
  check_request("fail", bytes);
  trace_.operations.push_back({.bytes = bytes,
                               .slot = static_cast<std::uint32_t>(trace_.rooms.size()),
                               .queue = queue,
                               .action = Action::fail});
  trace_.rooms.push_back(room);
}

void TraceBuilder::add_pause(bool drops_contents) {
  if (std::exchange(is_paused_, true)) throw TraceError("pause of a pool that is paused already");
  trace_.operations.push_back({.bytes = drops_contents ? 1U : 0U, .action = Action::pause});
}

void TraceBuilder::add_resume() {
  if (!std::exchange(is_paused_, false)) throw TraceError("resume of a pool that is not paused");
  trace_.operations.push_back({.action = Action::resume});
}

void TraceBuilder::add_home() {
  check_request("home", 0);
  trace_.operations.push_back({.action = Action::home});
}

std::optional<std::uint64_t> TraceBuilder::size_of(std::uint64_t id) const {
  const auto entry = blocks_.find(id);
  return entry == blocks_.end() ? std::nullopt : std::optional(entry->second.bytes);
}

Trace TraceBuilder::finish() && {
  trace_.slot_count = block_slots_.count();
  trace_.mark_slot_count = mark_slots_.count();
  trace_.queue_count = queues_.size();
  trace_.tags.resize(tags_.size());
  for (const auto& [tag, index] : tags_) trace_.tags[index] = tag;
  trace_.leftovers.reserve(blocks_.size());
  for (const auto& [id, alloc] : blocks_) trace_.leftovers.push_back(free_of(alloc, alloc.queue));
  // In hash order, the choice of ids would change a replay.
  std::ranges::sort(trace_.leftovers, {}, &Operation::slot);
  return std::move(trace_);
}

TraceBuilder::Live::iterator TraceBuilder::find_block(std::string_view op, std::uint64_t id) {
  const auto entry = blocks_.find(id);
  if (entry == blocks_.end()) {
    throw TraceError("{} of unknown id {}: it was never allocated, or is already freed", op, id);
  }
  return entry;
}

Operation TraceBuilder::find_mark(std::string_view op, std::uint64_t id) const {
  const auto entry = marks_.find(id);
  if (entry == marks_.end()) {
    throw TraceError("{} of unknown mark {}: it was never made, or is already done", op, id);
  }
  return entry->second;
}

std::uint32_t TraceBuilder::find_site(std::string_view op, std::uint64_t id) const {
  const auto entry = sites_.find(id);
  if (entry == sites_.end()) {
    throw TraceError("{} of unknown site {}: no site row above describes it", op, id);
  }
  return entry->second;
}

void TraceBuilder::check_request(std::string_view op, std::uint64_t bytes) const {
  if (is_paused_) throw TraceError("{} while the pool is paused: a resume must come first", op);
  if (bytes > limits_.live_bytes - live_bytes_) {
    throw TraceError("{} of {} bytes makes more than {} bytes live, the limit", op, bytes,
                     limits_.live_bytes);
  }
}

std::uint16_t TraceBuilder::find_or_add_queue(std::uint64_t label) {
  const auto [entry, is_new] =
      queues_.try_emplace(label, static_cast<std::uint16_t>(queues_.size()));
  if (entry->second == limits_.queues) {
    throw TraceError("queue {} makes more than {} queues, the limit", label, limits_.queues);
  }
  if (is_new) {
    trace_.queue_labels.push_back(label);
    marks_by_queue_.emplace_back();
  }
  return entry->second;
}

}  // namespace streampool::trace
