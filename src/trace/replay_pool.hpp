#pragma once

#include <string_view>

#include "src/trace/trace.hpp"
#include "streampool/device.hpp"
#include "streampool/pool.hpp"

namespace streampool::trace {

/// A pool to replay `trace` on: `conf` beats the trace's knobs, which beat the environment. A limit
/// in `conf` also takes the trace's limit rows away. Only `conf` can have the pool record, since
/// the environment may still name the very file that is replayed.
Pool make_replay_pool(Trace& trace, const Device& device, std::string_view conf);

}  // namespace streampool::trace
