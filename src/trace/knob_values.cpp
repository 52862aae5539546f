#include "src/trace/knob_values.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "src/config/parser.hpp"
#include "src/trace/error.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {
namespace {

bool affects_placement(std::string_view name) {
  constexpr std::string_view kNames[] = {
      "capacity",    "initial_size",      "limit",           "mapping", "max_idle",
      "max_pending", "max_poolable_size", "min_bucket_size", "pooling", "slab_size"};
  return std::ranges::count(kNames, name) != 0;
}

}  // namespace

KnobValues parse_placement_knobs(std::string_view knobs) {
  KnobValues values;
  for (const config::Setting& setting : config::parse_settings(knobs, {})) {
    if (!affects_placement(setting.knob->name) || setting.scope != config::Scope()) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("bad setting {}: only knobs that affect placement can be set here, "
                              "and with no scope",
                              quote(setting.origin.text)));
    }
    values[std::string(setting.knob->name)] = setting.value;
  }
  return values;
}

std::string to_string(const KnobValues& values) {
  std::string line;
  for (const auto& [name, value] : values) {
    line += fmt::format("{}{}={}", line.empty() ? "" : ",", name, value);
  }
  return line;
}

}  // namespace streampool::trace
