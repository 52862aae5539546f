// The place in a program that asked for a block. The engine knows only its number.
#pragma once

#include <cstdint>

namespace streampool::engine {

using CallSiteId = std::uint32_t;
inline constexpr CallSiteId kNoCallSite = 0;

/// Gives the calling thread's. It throws nothing, and calls no pool.
using CallSiteFinder = CallSiteId (*)();

}  // namespace streampool::engine
