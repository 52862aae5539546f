#include "src/trace/knob_values.hpp"

#include <fmt/core.h>

#include "src/base/errors.hpp"
#include "src/config/parser.hpp"
#include "src/trace/error.hpp"

namespace streampool::trace {

KnobValues parse_placement_knobs(std::string_view knobs) {
  KnobValues values;
  for (const config::Setting& setting : config::parse_settings(knobs, {})) {
    if (setting.knob->placement == config::Placement::kUnaffected ||
        setting.scope != config::Scope()) {
      detail::reject_argument(
          "bad setting {}: only knobs that affect placement can be set here, "
          "and with no scope",
          quote(setting.origin.text));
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
