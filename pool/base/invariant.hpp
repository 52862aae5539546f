#pragma once

#include <stdexcept>
#include <string>

namespace streampool::engine {

/// For `check_invariants` functions, which tests call in any build. A precondition on a path that
/// programs run is an `assert`, which only the sanitizers' builds keep.
inline void check_invariant(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("broken invariant: ") + invariant);
}

}  // namespace streampool::engine
