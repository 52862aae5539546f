#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/trace/knob_values.hpp"
#include "src/trace/measure.hpp"
#include "src/trace/trace.hpp"
#include "streampool/device.hpp"

namespace streampool::trace {

/// Knobs under which a trace fits.
struct Trial {
  /// Given as a replay's `conf`, it brings the same figures.
  std::string conf;
  Measurement figures;
};

/// Replays one trace on sim under many settings, each of them once. The environment's knobs apply.
class Trials {
 public:
  /// Of a recording's knobs, these go back to their defaults.
  static constexpr std::string_view kSearched[] = {"capacity", "initial_size", "limit",
                                                   "max_pending", "slab_size"};

  /// `fixed` beats every other knob. The trace's limit rows are left out.
  Trials(Trace trace, KnobValues fixed);

  /// Null if the trace runs out of memory. Valid for as long as this is.
  const Trial* run(KnobValues knobs);

  [[nodiscard]] std::vector<Trial> all_that_fit() const;
  [[nodiscard]] std::size_t count() const { return by_conf_.size(); }
  [[nodiscard]] const Trace& trace() const { return trace_; }
  [[nodiscard]] const Device& device() const { return device_; }

 private:
  Device device_{Backend::sim};
  Trace trace_;
  KnobValues base_;
  KnobValues fixed_;
  std::map<std::string, std::optional<Trial>> by_conf_;
};

}  // namespace streampool::trace
