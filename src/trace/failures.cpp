#include "src/trace/failures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "src/base/format_bytes.hpp"

namespace streampool::trace {

std::optional<std::uint64_t> FailedRequest::shortfall() const {
  if (!room) return std::nullopt;
  return std::max(live_bytes + bytes, *room) - *room;
}

std::string FailedRequest::describe_need() const {
  if (!room) return fmt::format("it needed at least {} in all", format_bytes(live_bytes + bytes));
  if (shortfall() == 0) {
    return fmt::format(
        "it needed up to {} more than the {} that the pool could have, since the rest of that was "
        "scattered, pending or lost to rounding",
        format_bytes(bytes), format_bytes(*room));
  }
  return fmt::format("it needed at least {} more than the {} that the pool could have",
                     format_bytes(shortfall().value_or(0)), format_bytes(*room));
}

std::vector<FailedRequest> failed_requests(const Trace& trace) {
  std::vector<FailedRequest> failures;
  const Operation* last_request = nullptr;
  std::uint64_t live = 0;
  std::uint32_t site = 0;
  for (const Operation& operation : trace.operations) {
    if (operation.action == Action::at) site = operation.slot;
    if (operation.action == Action::free) live -= operation.bytes;
    if (operation.action != Action::alloc && operation.action != Action::fail) continue;
    const Operation* const before = std::exchange(last_request, &operation);
    if (before != nullptr && before->action == Action::fail && before->bytes == operation.bytes &&
        before->queue == operation.queue &&
        (operation.action == Action::fail || live == failures.back().live_bytes)) {
      failures.pop_back();
    }
    if (operation.action == Action::alloc) {
      live += operation.bytes;
    } else {
      failures.push_back(
          {.operation = static_cast<std::size_t>(&operation - trace.operations.data()),
           .bytes = operation.bytes,
           .live_bytes = live,
           .room = trace.rooms[operation.slot],
           .site = trace.sites[site]});
    }
  }
  return failures;
}

void grant(std::span<const FailedRequest> failures, Trace& trace) {
  if (trace.rooms.empty()) return;
  const auto slot = static_cast<std::uint32_t>(trace.slot_count++);
  std::vector<Operation> operations;
  operations.reserve(trace.operations.size() + failures.size());
  for (std::size_t index = 0; index < trace.operations.size(); ++index) {
    const Operation& operation = trace.operations[index];
    if (operation.action != Action::fail) operations.push_back(operation);
    if (failures.empty() || failures.front().operation != index) continue;
    for (const Action action : {Action::alloc, Action::free}) {
      operations.push_back(
          {.bytes = operation.bytes, .slot = slot, .queue = operation.queue, .action = action});
    }
    trace.peak_live_bytes =
        std::max(trace.peak_live_bytes, failures.front().live_bytes + operation.bytes);
    failures = failures.subspan(1);
  }
  trace.operations = std::move(operations);
  trace.rooms.clear();
}

}  // namespace streampool::trace
