// A Snapshot as JSON, as Prometheus text and as a leak list.
#include "streampool/statistics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "src/backend/traits.hpp"

namespace streampool {
namespace {

using Json = nlohmann::ordered_json;

struct Field {
  const char* name;
  std::uint64_t Counts::*count;
  std::string_view meaning;
};

constexpr std::array kFields = std::to_array<Field>({
    {"requested_bytes", &Counts::requested_bytes, "In live blocks, as asked for."},
    {"allocated_bytes", &Counts::allocated_bytes, "In live blocks, after rounding."},
    {"pending_bytes", &Counts::pending_bytes, "Free, behind work not yet seen to finish."},
    {"cached_bytes", &Counts::cached_bytes, "Free for any queue."},
    {"reserved_bytes", &Counts::reserved_bytes, "Taken from the driver."},
    {"allocations", &Counts::allocations, "Blocks handed out."},
    {"hits", &Counts::hits, "Allocations from the queue's own cache."},
    {"waits", &Counts::waits, "Times that one queue was made to wait for another."},
    {"stitches", &Counts::stitches, "Times that scattered pages were mapped side by side."},
    {"driver_calls", &Counts::driver_calls, "Calls that took, mapped or returned memory."},
});

Json with_counts(Json object, const Counts& counts) {
  for (const Field& field : kFields) object[field.name] = counts.*field.count;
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

// The label that tells a snapshot's rows apart.
std::string label_of(const PoolStats& /*only_row*/) { return {}; }
std::string label_of(const BucketStats& row) { return fmt::format(",size=\"{}\"", row.size); }
std::string label_of(const QueueStats& row) { return fmt::format(",queue=\"{}\"", row.id); }

std::size_t off_device_bytes(const PoolStats& stats) {
  const std::size_t held = stats.allocated_bytes + stats.pending_bytes + stats.cached_bytes;
  return held - std::min(held, stats.reserved_bytes);
}

std::span<const PoolStats> totals_of(const Snapshot& snapshot) { return {&snapshot.stats, 1}; }

}  // namespace

std::string to_json(const Snapshot& snapshot) {
  Json json = {{"pool", snapshot.pool},
               {"backend", to_string(snapshot.backend)},
               {"device", snapshot.device},
               {"kind", to_string(snapshot.kind)},
               {"simulated", detail::traits_of(snapshot.backend).is_simulated},
               {"stats", with_counts({}, snapshot.stats)},
               {"off_device_bytes", off_device_bytes(snapshot.stats)},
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
  std::string text;
  // The format wants each metric in one piece, with the rows of all snapshots.
  const auto add = [&](const std::string& name, auto rows_of, auto count,
                       std::string_view meaning) {
    const bool is_counter = !name.ends_with("_bytes");
    const std::string metric = fmt::format("streampool_{}{}", name, is_counter ? "_total" : "");
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric, meaning,
                        is_counter ? "counter" : "gauge");
    for (const Snapshot& snapshot : snapshots) {
      for (const auto& row : std::invoke(rows_of, snapshot)) {
        text += fmt::format("{}{{pool=\"{}\",backend=\"{}\",device=\"{}\",kind=\"{}\"{}}} {}\n",
                            metric, snapshot.pool, to_string(snapshot.backend), snapshot.device,
                            to_string(snapshot.kind), label_of(row), std::invoke(count, row));
      }
    }
  };
  for (const auto& [name, count, meaning] : kFields) {
    add(name, totals_of, count, meaning);
    add(std::string("bucket_") + name, &Snapshot::buckets, count, meaning);
    add(std::string("queue_") + name, &Snapshot::queues, count, meaning);
  }
  add("peak_allocated_bytes", totals_of, &PoolStats::peak_allocated_bytes,
      "The most in live blocks.");
  add("peak_reserved_bytes", totals_of, &PoolStats::peak_reserved_bytes,
      "The most taken from the driver.");
  add("off_device_bytes", totals_of, off_device_bytes,
      "In overflow's host pages, or in the blocks of a paused pool.");
  add("queue_peak_allocated_bytes", &Snapshot::queues, &QueueStats::peak_allocated_bytes,
      "The most by which allocations exceeded frees.");
  return text;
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
    text +=
        fmt::format("  {} bytes at {}, from queue {}{}{}\n", block->requested_size, block->address,
                    block->queue.value_or(0), block->tag.empty() ? "" : ": ", block->tag);
  }
  return text;
}

}  // namespace streampool
