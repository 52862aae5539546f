#include "src/trace/replay_pool.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "src/config/parser.hpp"
#include "src/trace/knob_values.hpp"

namespace streampool::trace {

Pool make_replay_pool(Trace& trace, const Device& device, std::string_view conf) {
  const config::Target target{.backend = device.backend(), .ordinal = device.ordinal()};
  const auto is_limit = [&](const config::Setting& setting) {
    return setting.knob->name == "limit" && setting.scope.covers(target);
  };
  if (std::ranges::any_of(config::parse_settings(conf, {}), is_limit)) {
    std::erase_if(trace.operations, [](const auto& row) { return row.action == Action::limit; });
  }
  KnobValues knobs = parse_placement_knobs(trace.knobs);
  knobs["record"] = "none";
  return Pool(device, fmt::format("{},{}", to_string(knobs), conf));
}

}  // namespace streampool::trace
