#include "src/trace/trials.hpp"

#include <algorithm>
#include <utility>

#include "src/config/knobs.hpp"
#include "src/trace/simulation.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {

Trials::Trials(Trace trace, KnobValues fixed, std::optional<std::size_t> chosen_memory)
    : trace_(std::move(trace)),
      failures_(failed_requests(trace_)),
      base_(parse_placement_knobs(trace_.knobs)),
      fixed_(std::move(fixed)) {
  grant(failures_, trace_);
  has_pauses_ = std::ranges::count(trace_.operations, Action::pause, &Operation::action) != 0;
  // Named at their defaults, so that a `conf` overrides the recording in a replay too.
  for (const std::string_view name : kSearched) {
    const auto recorded = base_.find(std::string(name));
    if (recorded != base_.end()) recorded->second = config::find_knob(name).default_text();
  }
  // Or any limit would seem to fit.
  if (base_.contains("overflow")) base_["overflow"] = "0";
  const auto is_limit = [](const Operation& row) { return row.action == Action::limit; };
  if (std::erase_if(trace_.operations, is_limit) != 0) base_["limit"] = "none";
  for (const std::size_t size : memory_sizes_for(trace_, chosen_memory)) {
    memory_bytes_ = size;
    by_conf_.clear();
    if (run({}) != nullptr) break;
  }
}

const Trial* Trials::run(KnobValues knobs) {
  const auto mapping = knobs.find("mapping");
  if (has_pauses_ && mapping != knobs.end() && mapping->second == "off") return nullptr;
  const std::size_t knobs_turned = knobs.size();
  knobs.insert(base_.begin(), base_.end());
  for (const auto& [name, value] : fixed_) knobs[name] = value;
  const auto [entry, is_new] = by_conf_.try_emplace(to_string(knobs));
  auto& [conf, trial] = *entry;
  if (is_new) {
    try {
      const Pool pool(make_simulated_device(memory_bytes_), conf);
      trial = Trial{conf, measure_with_player(trace_, pool), knobs_turned};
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
