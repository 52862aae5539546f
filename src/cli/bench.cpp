#include <benchmark/benchmark.h>

#include "src/base/errors.hpp"
#include "src/bench/suite.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/trace_input.hpp"
#include "src/trace/replay.hpp"

namespace streampool::cli {
namespace {

using detail::reject_argument;

// The library calls this for a bad value, and would then exit with 0.
void refuse_flag_value() {
  benchmark::PrintDefaultHelp();
  reject_argument("a --benchmark_ flag has a bad value");
}

void apply_benchmark_flags(std::vector<std::string> flags) {
  static std::string program = "streampool bench";  // The library keeps the pointer.
  std::vector<char*> arguments = {program.data()};
  for (std::string& flag : flags) arguments.push_back(flag.data());
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data(), refuse_flag_value);
  if (count > 1) reject_argument("unknown or malformed argument: {}", arguments[1]);
}

}  // namespace

void run_bench(const Options& options) {
  apply_benchmark_flags(options.benchmark_flags);
  bench::Suite suite = {.device = Device(options.backend_or_default()),
                        .peer_shim = options.peer_shim};
  if (options.peer_shim && suite.device.backend() != Backend::cuda) {
    reject_argument("--peer needs the cuda backend");
  }
  if (options.bench_trace_path) {
    suite.trace = trace::blocks_only(load_trace(*options.bench_trace_path));
  }

  bench::register_suite(suite);
  const bool matched = benchmark::RunSpecifiedBenchmarks() != 0;
  benchmark::Shutdown();
  if (!matched) reject_argument("--benchmark_filter selects nothing; try --benchmark_list_tests");
}

}  // namespace streampool::cli
