#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "src/base/errors.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/trace_input.hpp"
#include "src/config/parser.hpp"
#include "src/report/output_file.hpp"
#include "src/report/page.hpp"
#include "src/report/run.hpp"
#include "src/trace/simulation.hpp"
#include "streampool/error.hpp"

namespace streampool::cli {
namespace {

void check_output_path(const Options& options) {
  const auto refuse = [&](std::string_view cause) {
    detail::reject_argument("-o '{}' {}", options.output_path, cause);
  };
  const std::filesystem::path path = options.output_path;
  std::error_code missing;
  if (!path.has_filename() || is_directory(path, missing)) refuse("does not name a file");
  if (equivalent(path, options.trace_path, missing)) refuse("would overwrite the trace");
}

std::string environment_knobs() {
  const char* const knobs = std::getenv("STREAMPOOL_CONF");
  return knobs == nullptr ? "" : knobs;
}

/// The last run, also if that ran out of memory.
report::Run observe(trace::Trace& trace, std::optional<std::size_t> memory, std::string_view conf) {
  std::optional<report::Run> run;
  try {
    trace::play_on_fitting_device(trace, memory, conf, [&](const Pool& pool) {
      run = report::observe(trace, pool);
      if (run->out_of_memory) throw OutOfMemory(*run->out_of_memory);
    });
  } catch (const OutOfMemory&) {
    if (!run) throw;
  }
  return std::move(run).value();
}

}  // namespace

void run_report(const Options& options) {
  check_output_path(options);
  config::parse_settings(options.conf, {});  // Refuses a bad knob before a long trace is read.
  const std::optional<std::size_t> memory = options.chosen_sim_memory();
  trace::Trace trace = load_trace(options.trace_path, {.may_be_empty = true});
  report::Run run = observe(trace, memory, options.conf);
  // So near its limit, a replay may run out before it reaches the request that really did.
  if (run.out_of_memory && run.failure_count != 0 && options.conf.empty() && !memory) {
    run = observe(trace, memory, "limit=none");
    trace.warnings.emplace_back(
        "the replay ran out of memory where the recorded run did not, so it is shown with no "
        "limit");
  }
  const report::Source source = {.trace_path = options.trace_path,
                                 .queues = trace.queue_count,
                                 .knobs = {{"STREAMPOOL_CONF", environment_knobs()},
                                           {"recorded with", trace.knobs},
                                           {"--conf", options.conf}},
                                 .warnings = trace.warnings};
  report::replace_file(options.output_path, report::to_page(source, run));
  if (run.out_of_memory) {
    throw OutOfMemory(
        fmt::format("{}\n{} shows the run up to there", *run.out_of_memory, options.output_path));
  }
  if (run.failure) {
    fmt::print(stderr, "streampool: the traced run ran out of memory, and {} shows that moment\n",
               options.output_path);
  }
}

}  // namespace streampool::cli
