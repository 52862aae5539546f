#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "src/trace/error.hpp"
#include "src/trace/trace.hpp"

namespace streampool::trace {

/// Hands out dense indices, and reuses the most recently returned first.
class Slots {
 public:
  /// `things` is what they are for, in the plural.
  Slots(std::string_view things, std::uint32_t limit) : things_(things), limit_(limit) {}

  /// Throws TraceError.
  std::uint32_t take() {
    if (!spare_.empty()) {
      const std::uint32_t slot = spare_.back();
      spare_.pop_back();
      return slot;
    }
    if (count_ == limit_) throw TraceError("more than {} {} are live, the limit", limit_, things_);
    return count_++;
  }
  void give_back(std::uint32_t slot) { spare_.push_back(slot); }
  /// The most that were out at once.
  [[nodiscard]] std::uint32_t count() const { return count_; }

 private:
  std::string_view things_;
  std::uint32_t limit_;
  std::uint32_t count_ = 0;
  std::vector<std::uint32_t> spare_;
};

/// Checks each operation against the blocks and marks that are live, and turns its labels into
/// dense indices. Throws TraceError.
class TraceBuilder {
 public:
  explicit TraceBuilder(const Limits& limits) : limits_(limits) {}

  /// The dense index of the queue with this label in the file. The calls below take indices.
  std::uint16_t queue_index(std::uint64_t label) {
    const bool is_latest = latest_queue_ != kHost && trace_.queue_labels[latest_queue_] == label;
    return is_latest ? latest_queue_ : latest_queue_ = find_or_add_queue(label);
  }

  /// `alloc` lacks only its slot.
  void add_alloc(std::uint64_t id, Operation alloc);
  void add_free(std::uint64_t id, std::uint64_t bytes, std::uint16_t queue);
  void add_use(std::uint64_t id, std::uint16_t queue);
  void add_tag(std::uint64_t id, std::string_view tag);
  void add_mark(std::uint64_t id, std::uint16_t queue);
  void add_wait(std::uint64_t id, std::uint16_t queue);
  void add_done(std::uint64_t id, Action action);
  void add_trim(std::uint64_t bytes);
  void add_limit(std::uint64_t bytes);
  void add_site(std::uint64_t id, std::string_view place);
  void add_source(std::uint64_t id, std::string_view source);
  /// With no id, the requests that follow have no site.
  void add_at(std::optional<std::uint64_t> id);
  void add_fail(std::uint64_t bytes, std::uint16_t queue, std::optional<std::uint64_t> room);
  void add_pause(bool drops_contents);
  void add_resume();
  void add_home();

  [[nodiscard]] bool has_blocks() const { return block_slots_.count() != 0; }
  [[nodiscard]] bool knows_queue(std::uint64_t label) const { return queues_.contains(label); }
  /// Nothing unless the block is live.
  [[nodiscard]] std::optional<std::uint64_t> size_of(std::uint64_t id) const;

  Trace finish() &&;

 private:
  /// By id, the operation that made each.
  using Live = std::unordered_map<std::uint64_t, Operation>;

  Live::iterator find_block(std::string_view op, std::uint64_t id);
  Operation find_mark(std::string_view op, std::uint64_t id) const;
  std::uint32_t find_site(std::string_view op, std::uint64_t id) const;
  void check_request(std::string_view op, std::uint64_t bytes) const;
  std::uint16_t find_or_add_queue(std::uint64_t label);

  Limits limits_;
  Trace trace_;
  Live blocks_;
  Slots block_slots_{"blocks", limits_.live_blocks};
  std::uint64_t live_bytes_ = 0;
  bool is_paused_ = false;
  Live marks_;
  Slots mark_slots_{"marks", limits_.live_marks};
  std::vector<std::deque<std::uint64_t>> marks_by_queue_;  // Ids, the oldest first.
  std::unordered_map<std::uint64_t, std::uint16_t> queues_;
  std::uint16_t latest_queue_ = kHost;
  std::unordered_map<std::string, std::size_t> tags_;
  std::unordered_map<std::uint64_t, std::uint32_t> sites_;
};

}  // namespace streampool::trace
