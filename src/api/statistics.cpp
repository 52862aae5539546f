// A Snapshot as JSON, as Prometheus text and as a leak list.
#include "streampool/statistics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <string_view>

#include "src/backend/traits.hpp"

namespace streampool {
namespace {

using Json = nlohmann::ordered_json;

struct Field {
  std::string_view name;
  std::uint64_t (*read)(const Counts&);
  std::string_view meaning;

  [[nodiscard]] bool is_counter() const { return !name.ends_with("_bytes"); }
};

template <auto Member>
std::uint64_t read(const Counts& counts) {
  return counts.*Member;
}

constexpr std::array kFields = std::to_array<Field>({
    {"requested_bytes", read<&Counts::requested_bytes>, "In live blocks, as asked for."},
    {"allocated_bytes", read<&Counts::allocated_bytes>, "In live blocks, after rounding."},
    {"pending_bytes", read<&Counts::pending_bytes>, "Free, behind work not yet seen to finish."},
    {"cached_bytes", read<&Counts::cached_bytes>, "Free for any queue."},
    {"reserved_bytes", read<&Counts::reserved_bytes>, "Taken from the driver."},
    {"allocations", read<&Counts::allocations>, "Blocks handed out."},
    {"hits", read<&Counts::hits>, "Allocations from the queue's own cache."},
    {"waits", read<&Counts::waits>, "Times that one queue was made to wait for another."},
    {"stitches", read<&Counts::stitches>, "Times that scattered pages were mapped side by side."},
    {"driver_calls", read<&Counts::driver_calls>, "Calls that took, mapped or returned memory."},
});

Json with_counts(Json object, const Counts& counts) {
  for (const Field& field : kFields) object[std::string(field.name)] = field.read(counts);
  return object;
}

/// As text, since many readers of JSON round numbers above 2^53.
std::string in_hex(const void* address) { return fmt::format("{}", address); }

std::string_view name_of(BlockState state) {
  if (state == BlockState::live) return "live";
  return state == BlockState::pending ? "pending" : "cached";
}

Json describe(const BlockInfo& block) {
  Json json = {
      {"address", in_hex(block.address)}, {"size", block.size}, {"state", name_of(block.state)}};
  if (block.state == BlockState::live) json["requested_size"] = block.requested_size;
  if (block.queue) json["queue"] = *block.queue;
  if (!block.tag.empty()) json["tag"] = block.tag;
  for (const auto& [address, size] : block.pieces) {
    json["pieces"].push_back({{"address", in_hex(address)}, {"size", size}});
  }
  return json;
}

/// Writes one family of metrics after another: the format wants each in one piece.
class Metrics {
 public:
  explicit Metrics(std::span<const Snapshot> snapshots) : snapshots_(snapshots) {}

  /// `list` is given a snapshot, and a function to call with further labels and a value.
  template <typename List>
  void add(std::string_view name, bool is_counter, std::string_view meaning, List list) {
    const std::string metric = fmt::format("streampool_{}{}", name, is_counter ? "_total" : "");
    fmt::format_to(std::back_inserter(text_), "# HELP {0} {1}\n# TYPE {0} {2}\n", metric, meaning,
                   is_counter ? "counter" : "gauge");
    for (const Snapshot& snapshot : snapshots_) {
      list(snapshot, [&](std::string_view labels, std::uint64_t value) {
        fmt::format_to(std::back_inserter(text_),
                       "{}{{pool=\"{}\",backend=\"{}\",device=\"{}\",kind=\"{}\"{}}} {}\n", metric,
                       snapshot.pool, to_string(snapshot.backend), snapshot.device,
                       to_string(snapshot.kind), labels, value);
      });
    }
  }

  std::string take() { return std::move(text_); }

 private:
  const std::span<const Snapshot> snapshots_;
  std::string text_;
};

std::string label(std::string_view name, std::size_t value) {
  return fmt::format(",{}=\"{}\"", name, value);
}

}  // namespace

std::string to_json(const Snapshot& snapshot) {
  Json json = {{"pool", snapshot.pool},
               {"backend", to_string(snapshot.backend)},
               {"device", snapshot.device},
               {"kind", to_string(snapshot.kind)},
               {"simulated", detail::traits_of(snapshot.backend).is_simulated},
               {"stats", with_counts({}, snapshot.stats)},
               {"buckets", Json::array()},
               {"queues", Json::array()},
               {"blocks", Json::array()}};
  json["stats"]["peak_allocated_bytes"] = snapshot.stats.peak_allocated_bytes;
  json["stats"]["peak_reserved_bytes"] = snapshot.stats.peak_reserved_bytes;
  for (const BucketStats& bucket : snapshot.buckets) {
    json["buckets"].push_back(with_counts({{"size", bucket.size}}, bucket));
  }
  for (const QueueStats& queue : snapshot.queues) {
    json["queues"].push_back(
        with_counts({{"id", queue.id},
                     {"native", queue.native ? Json(in_hex(*queue.native)) : Json()},
                     {"peak_allocated_bytes", queue.peak_allocated_bytes}},
                    queue));
  }
  Json& blocks = json["blocks"];
  for (const BlockInfo& block : snapshot.blocks) blocks.push_back(describe(block));
  // A tag need not be UTF-8, but JSON must.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_prometheus(const std::vector<Snapshot>& snapshots) {
  Metrics metrics(snapshots);
  for (const Field& field : kFields) {
    const auto add = [&](std::string_view prefix, auto list) {
      metrics.add(fmt::format("{}{}", prefix, field.name), field.is_counter(), field.meaning, list);
    };
    add("", [&](const Snapshot& snapshot, auto put) { put("", field.read(snapshot.stats)); });
    add("bucket_", [&](const Snapshot& snapshot, auto put) {
      for (const BucketStats& one : snapshot.buckets) put(label("size", one.size), field.read(one));
    });
    add("queue_", [&](const Snapshot& snapshot, auto put) {
      for (const QueueStats& one : snapshot.queues) put(label("queue", one.id), field.read(one));
    });
  }
  metrics.add(
      "peak_allocated_bytes", false, "The most in live blocks.",
      [](const Snapshot& snapshot, auto put) { put("", snapshot.stats.peak_allocated_bytes); });
  metrics.add(
      "peak_reserved_bytes", false, "The most taken from the driver.",
      [](const Snapshot& snapshot, auto put) { put("", snapshot.stats.peak_reserved_bytes); });
  metrics.add("queue_peak_allocated_bytes", false, "The most by which allocations exceeded frees.",
              [](const Snapshot& snapshot, auto put) {
                for (const QueueStats& one : snapshot.queues) {
                  put(label("queue", one.id), one.peak_allocated_bytes);
                }
              });
  return metrics.take();
}

std::string to_leak_list(const Snapshot& snapshot) {
  if (snapshot.stats.allocated_bytes == 0) return {};
  std::vector<const BlockInfo*> live;
  for (const BlockInfo& block : snapshot.blocks) {
    if (block.state == BlockState::live) live.push_back(&block);
  }
  std::ranges::stable_sort(live, std::greater(), &BlockInfo::requested_size);
  std::string text =
      fmt::format("{} bytes are live in pool {}, of {} memory on {} device {}\n",
                  snapshot.stats.requested_bytes, snapshot.pool, to_string(snapshot.kind),
                  to_string(snapshot.backend), snapshot.device);
  for (const BlockInfo* block : live) {
    fmt::format_to(std::back_inserter(text), "  {} bytes at {}, from queue {}{}{}\n",
                   block->requested_size, block->address, block->queue.value_or(0),
                   block->tag.empty() ? "" : ": ", block->tag);
  }
  return text;
}

}  // namespace streampool
