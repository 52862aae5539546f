#pragma once

#include <string>
#include <vector>

namespace streampool::engine {

/// Return addresses, innermost first.
using CallStack = std::vector<void*>;

/// Lasts as long as the process. Equal stacks are one object.
const CallStack& this_call_stack();
/// A line end before each frame. It takes the dynamic loader's lock.
std::string describe(const CallStack& stack);

}  // namespace streampool::engine
