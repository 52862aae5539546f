#include "src/trace/trials.hpp"

#include <utility>

#include "src/config/knobs.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {

Trials::Trials(Trace trace, KnobValues fixed)
    : trace_(std::move(trace)),
      base_(parse_placement_knobs(trace_.knobs)),
      fixed_(std::move(fixed)) {
  // Named at their defaults, so that a `conf` overrides the recording in a replay too.
  for (const std::string_view name : kSearched) {
    const auto recorded = base_.find(std::string(name));
    if (recorded != base_.end()) recorded->second = config::find_knob(name).default_text();
  }
  const auto is_limit = [](const Operation& row) { return row.action == Action::limit; };
  if (std::erase_if(trace_.operations, is_limit) != 0) base_["limit"] = "none";
}

const Trial* Trials::run(KnobValues knobs) {
  knobs.insert(base_.begin(), base_.end());
  for (const auto& [name, value] : fixed_) knobs[name] = value;
  const auto [entry, is_new] = by_conf_.try_emplace(to_string(knobs));
  auto& [conf, trial] = *entry;
  if (is_new) {
    try {
      trial = Trial{conf, measure_with_player(trace_, Pool(device_, conf))};
    } catch (const OutOfMemory&) {
      return nullptr;
    }
  }
  return trial ? &*trial : nullptr;
}

std::vector<Trial> Trials::all_that_fit() const {
  std::vector<Trial> trials;
  for (const auto& [conf, trial] : by_conf_) {
    if (trial) trials.push_back(*trial);
  }
  return trials;
}

}  // namespace streampool::trace
