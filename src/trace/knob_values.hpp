#pragma once

#include <map>
#include <string>
#include <string_view>

namespace streampool::trace {

/// By name, as one would type them.
using KnobValues = std::map<std::string, std::string>;

/// Throws Error unless each setting is valid, has no scope, and bears on placement. So a trace from
/// elsewhere cannot, say, have a file overwritten through `record`.
KnobValues parse_placement_knobs(std::string_view knobs);

std::string to_string(const KnobValues& values);

}  // namespace streampool::trace
