#include "src/trace/trace_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "src/trace/error.hpp"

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

void TraceBuilder::add(const Row& row) {
  const std::uint16_t queue = queue_index(row.queue);
  if (row.action == Action::alloc) {
    add_alloc(row, queue);
  } else {
    add_free(row, queue);
  }
}

Trace TraceBuilder::finish() && {
  trace_.queue_count = queue_indices_.size();
  trace_.queue_labels.resize(trace_.queue_count);
  for (const auto& [label, index] : queue_indices_) {
    trace_.queue_labels[index] = label;
  }
  trace_.leftovers.reserve(live_allocs_.size());
  for (const auto& [id, alloc] : live_allocs_) {
    trace_.leftovers.push_back(free_of(alloc, alloc.queue));
  }
  // In hash order, the choice of ids would change a replay.
  std::ranges::sort(trace_.leftovers, {}, &Operation::slot);
  return std::move(trace_);
}

void TraceBuilder::add_alloc(const Row& row, std::uint16_t queue) {
  const auto [entry, is_new] = live_allocs_.try_emplace(row.id);
  if (!is_new) {
    throw TraceError(fmt::format("alloc of id {}, which is still live", row.id));
  }
  if (row.bytes > limits_.live_bytes - live_bytes_) {
    throw TraceError(fmt::format("alloc of {} bytes makes more than {} bytes live, the limit",
                                 row.bytes, limits_.live_bytes));
  }
  entry->second = {.bytes = row.bytes, .slot = take_slot(), .queue = queue};
  trace_.operations.push_back(entry->second);
  live_bytes_ += row.bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
}

void TraceBuilder::add_free(const Row& row, std::uint16_t queue) {
  const auto entry = live_allocs_.find(row.id);
  if (entry == live_allocs_.end()) {
    throw TraceError(
        fmt::format("free of unknown id {}: it was never allocated, or is already freed", row.id));
  }
  const Operation& alloc = entry->second;
  if (row.bytes != alloc.bytes) {
    throw TraceError(fmt::format("free of id {} gives {} bytes, but its alloc gave {}", row.id,
                                 row.bytes, alloc.bytes));
  }
  trace_.operations.push_back(free_of(alloc, queue));
  spare_slots_.push_back(alloc.slot);
  live_bytes_ -= alloc.bytes;
  live_allocs_.erase(entry);
}

std::uint16_t TraceBuilder::queue_index(std::uint64_t label) {
  const auto next_index = static_cast<std::uint16_t>(queue_indices_.size());
  const std::uint16_t index = queue_indices_.try_emplace(label, next_index).first->second;
  if (index == limits_.queues) {
    throw TraceError(
        fmt::format("queue {} makes more than {} queues, the limit", label, limits_.queues));
  }
  return index;
}

std::uint32_t TraceBuilder::take_slot() {
  if (!spare_slots_.empty()) {
    const std::uint32_t slot = spare_slots_.back();
    spare_slots_.pop_back();
    return slot;
  }
  if (trace_.slot_count == limits_.live_blocks) {
    throw TraceError(fmt::format("more than {} blocks are live, the limit", limits_.live_blocks));
  }
  return static_cast<std::uint32_t>(trace_.slot_count++);
}

}  // namespace streampool::trace
