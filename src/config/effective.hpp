// The knobs of one pool, once all their sources are combined.
#pragma once

#include <map>
#include <string_view>

#include "src/config/knobs.hpp"
#include "src/config/parser.hpp"
#include "src/config/scope.hpp"

namespace streampool::config {

struct Effective {
  /// With `read_only`, a request for `shared` has become one for `read_only_shared`.
  Target target;
  Config config;
  /// By knob. One that is at its default has none.
  std::map<std::string_view, Origin> origins;
};

/// `code` beats STREAMPOOL_CONF, which beats the file, which beats Unified Runtime's variables.
/// Throws Error for a bad setting in any of them.
Effective resolve(Target target, std::string_view code, const MemorySize& whole);

}  // namespace streampool::config
