#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "src/config/effective.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {

/// On a device of 80 GiB.
inline config::Effective resolved(std::string_view code, config::Target target = {Backend::cuda}) {
  return config::resolve(target, code, [] { return 80 * kGibibyte; });
}

inline std::string value_of(std::string_view knob, std::string_view code,
                            config::Target target = {Backend::cuda}) {
  return config::find_knob(knob).get(resolved(code, target).config).text;
}

/// The knobs that are not at their defaults.
inline std::string changes_in(const config::Effective& effective) {
  std::string changes;
  for (const config::Knob& knob : config::knobs()) {
    const std::string text = knob.get(effective.config).text;
    if (text == knob.default_text()) continue;
    changes.append(changes.empty() ? "" : ",").append(knob.name).append("=").append(text);
  }
  return changes;
}

inline testing::AssertionResult is_rejected(std::string_view code, std::string_view cause,
                                            config::Target target = {Backend::cuda}) {
  return is_invalid(cause, [&] { resolved(code, target); }) << ", for " << code;
}

}  // namespace streampool::test
