#pragma once

#include <filesystem>
#include <optional>

#include "src/trace/trace.hpp"
#include "streampool/device.hpp"

namespace streampool::bench {

struct Suite {
  Device device;
  std::optional<trace::Trace> trace;
  std::optional<std::filesystem::path> peer_shim;
};

/// Registers WORKLOAD/ALLOCATOR[/ARGUMENT] with Google Benchmark, for streampool and the backend's
/// own allocators, and says on stderr which are left out. Call it once; `suite` must outlive the
/// run.
void register_suite(const Suite& suite);

// The parts of the suite, each in a source file of its name.
class Testbed;
void add_host_peers(const Suite& suite, Testbed& testbed);
void add_cuda_peers(const Suite& suite, Testbed& testbed);
void add_features(Testbed& testbed);

}  // namespace streampool::bench
