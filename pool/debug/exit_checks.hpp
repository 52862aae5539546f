// Default pools are never dropped, so their last checks and their leaks wait for the exit.
#pragma once

#include "pool/provider/backend.hpp"

namespace streampool::engine {

class Debugger;

/// With a null `backend` the pool's memory is not looked at.
void add_exit_checks(Debugger& debugger, Backend* backend);
/// Waits for any that are under way.
void remove_exit_checks(Debugger& debugger) noexcept;

}  // namespace streampool::engine
