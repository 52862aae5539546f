#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "src/trace/columns.hpp"
#include "src/trace/trace.hpp"

namespace streampool::trace {

/// Checks each row against the blocks that are live, and turns its labels into dense indices.
class TraceBuilder {
 public:
  explicit TraceBuilder(const Limits& limits) : limits_(limits) {}

  /// Throws TraceError.
  void add(const Row& row);
  Trace finish() &&;

 private:
  void add_alloc(const Row& row, std::uint16_t queue);
  void add_free(const Row& row, std::uint16_t queue);
  std::uint16_t queue_index(std::uint64_t label);
  std::uint32_t take_slot();

  Limits limits_;
  Trace trace_;
  std::unordered_map<std::uint64_t, Operation> live_allocs_;  // By id.
  std::unordered_map<std::uint64_t, std::uint16_t> queue_indices_;
  std::vector<std::uint32_t> spare_slots_;
  std::uint64_t live_bytes_ = 0;
};

}  // namespace streampool::trace
