#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/trace/failures.hpp"
#include "src/trace/knob_values.hpp"
#include "src/trace/measure.hpp"
#include "src/trace/trace.hpp"

namespace streampool::trace {

/// Knobs under which a trace fits.
struct Trial {
  /// Given as a replay's `conf`, it brings the same figures.
  std::string conf;
  Measurement figures;
  /// How many of the knobs are the search's own.
  std::size_t knobs_turned = 0;
};

/// Replays one trace on sim under many settings, each of them once. The environment's knobs apply.
class Trials {
 public:
  /// Of a recording's knobs, these go back to their defaults.
  static constexpr std::string_view kSearched[] = {"capacity", "initial_size", "limit",
                                                   "max_pending", "slab_size"};

  /// `fixed` beats every other knob. The trace's limit rows are left out, and the requests
  /// that ran out of memory have to fit too. With no
  /// `chosen_memory`, the device grows until the trace fits it untuned.
  Trials(Trace trace, KnobValues fixed, std::optional<std::size_t> chosen_memory);

  /// Null if the trace runs out of memory, or has a pause that `knobs` rule out. Valid for as long
  /// as this is.
  const Trial* run(KnobValues knobs);

  [[nodiscard]] std::vector<Trial> all_that_fit() const;
  [[nodiscard]] std::size_t count() const { return by_conf_.size(); }
  [[nodiscard]] const Trace& trace() const { return trace_; }
  /// Of the trace as it was given.
  [[nodiscard]] const std::vector<FailedRequest>& failures() const { return failures_; }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }

 private:
  Trace trace_;
  std::vector<FailedRequest> failures_;
  bool has_pauses_ = false;
  KnobValues base_;
  KnobValues fixed_;
  std::size_t memory_bytes_ = 0;
  std::map<std::string, std::optional<Trial>> by_conf_;
};

}  // namespace streampool::trace
