// The table of knobs, from which the parser, the command's help and docs/knobs.md all come.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pool/policy/settings.hpp"
#include "src/config/values.hpp"

namespace streampool::config {

/// What knobs set. Its initial values are their defaults.
struct Config {
  engine::Settings pool;
  /// Once all sources are combined, it is false if and only if `pool.max_poolable_size` is 0.
  bool pooling = true;
  /// The file that the pool's trace goes to, if any.
  std::string record;
  /// A promise that kernels never write the pool's memory.
  bool read_only = false;
  /// Every stream that the C functions see has a Queue's promises, for the rest of the process.
  bool streams_outlive_pool = false;
};

/// What a knob has to do with where blocks go. A trace or a replay may set only those that do.
enum class Placement : std::uint8_t {
  kUnaffected,
  kRecorded,  ///< A recording lists it, unless it has its default.
  kImplied,   ///< A recording shows its effect instead.
};

struct Knob {
  std::string_view name;
  /// In Markdown.
  std::string_view meaning;
  Placement placement;
  /// `text` is trimmed, and has no quotes around it. Throws Error for a bad value.
  void (*set)(Config& config, std::string_view text, const MemorySize& whole);
  Value (*get)(const Config& config);

  [[nodiscard]] std::string default_text() const { return get({}).text; }
};

std::span<const Knob> knobs();
/// Throws Error, which names the nearest, if there is none.
const Knob& find_knob(std::string_view name);

/// Throws Error if the settings contradict each other.
void check_consistency(const engine::Settings& settings);

}  // namespace streampool::config
