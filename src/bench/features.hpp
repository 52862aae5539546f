#pragma once

#include "src/bench/testbed.hpp"

namespace streampool::bench {

/// Registers the benchmarks that compare streampool's own ways: kinds of memory, recording, the C
/// and C++ APIs, and copies from the host.
void register_features(Testbed& testbed);

}  // namespace streampool::bench
