// The command line and the exit codes.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <iostream>
#include <limits>
#include <new>

#include "src/backend/traits.hpp"
#include "src/cli/commands.hpp"
#include "src/trace/error.hpp"
#include "streampool/error.hpp"
#include "streampool/version.h"

namespace streampool::cli {
namespace {

enum ExitCode { kSuccess = 0, kOutOfMemory = 1, kBadInput = 2, kOtherFailure = 3 };

void add_backend_option(CLI::App& command, std::optional<Backend>& choice,
                        bool takes_custom = false) {
  std::vector<std::string> names;
  for (const Backend backend : detail::kBackends) {
    if (takes_custom || !detail::traits_of(backend).is_program_defined)
      names.emplace_back(to_string(backend));
  }
  const auto choose = [&choice](const std::string& name) {
    choice =
        *std::ranges::find(detail::kBackends, name, [](Backend one) { return to_string(one); });
  };
  command
      .add_option_function<std::string>("--backend", choose,
                                        "Default: cuda if it has a device, or else host")
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

void add_sim_memory_option(CLI::App& command, Options& options) {
  command.add_option("--sim-memory", options.sim_memory,
                     "The simulated device's size, such as 141G. Default: 80G, doubled until the "
                     "trace fits");
}

void add_config(CLI::App& app, Options& options) {
  CLI::App* command = app.add_subcommand("config", "Show a pool's knobs and where each came from");
  command->add_option("STRING", options.conf, "Knobs as a program gives them, such as limit=8G");
  // Its knobs can be shown, though only a program can make such a device.
  add_backend_option(*command, options.backend, /*takes_custom=*/true);
  command->add_option("--device", options.ordinal, "The device's number. Default: 0")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""));
  command->add_option("--kind", options.kind,
                      "device (the default), host, write_combined, shared or read_only_shared");
  command
      ->add_option_function<std::string>(
          "--from-ur", [&options](const std::string& text) { options.ur_string = text; },
          "Translate a UR_L0_USM_ALLOCATOR string instead")
      ->excludes("STRING");
  command->add_flag("--json", options.json, "Print JSON, with sizes in bytes");
  command->footer(knob_help());
  command->callback([&options] { run_config(options); });
}

void add_replay(CLI::App& app, Options& options) {
  CLI::App* command = app.add_subcommand("replay", "Replay a trace and report memory and speed");
  command->add_option("TRACE", options.trace_path, "A trace, a recording or an RMM log")
      ->required();
  add_backend_option(*command, options.backend);
  command->add_option("--conf", options.conf, "Pool knobs, such as limit=8G");
  add_sim_memory_option(*command, options);
  command->add_flag("--json", options.json, "Print the report as JSON");
  command->callback([&options] { run_replay(options); });
}

void add_tune(CLI::App& app, Options& options) {
  CLI::App* command = app.add_subcommand("tune", "Search the knobs for a trace, on sim");
  command->add_option("TRACE", options.trace_path, "A trace, a recording or an RMM log")
      ->required();
  command->add_option("--conf", options.conf, "Knobs to hold fixed, such as mapping=off");
  add_sim_memory_option(*command, options);
  command->add_flag("--json", options.json, "Print the result as JSON");
  command->callback([&options] { run_tune(options); });
}

void add_report(CLI::App& app, Options& options) {
  CLI::App* command = app.add_subcommand("report", "Draw a trace's memory on one HTML page");
  command->add_option("TRACE", options.trace_path, "The trace, which is played on sim")->required();
  command->add_option("-o,--output", options.output_path, "The HTML file to write")->required();
  command->add_option("--conf", options.conf, "Pool knobs, such as limit=8G");
  add_sim_memory_option(*command, options);
  command->callback([&options] { run_report(options); });
}

void add_bench(CLI::App& app, Options& options) {
  CLI::App* command = app.add_subcommand("bench", "Benchmark beside the backend's own allocators");
  add_backend_option(*command, options.backend);
  command->add_option("--trace", options.bench_trace_path,
                      "Also replay this trace on each allocator");
  command->add_option(
      "--peer", options.peer_shim,
      "Also measure PyTorch or RMM, through a library with the functions of src/bench/shim.hpp");
  command->allow_extras();
  command->footer(
      "Other flags go to Google Benchmark, such as --benchmark_list_tests,\n"
      "--benchmark_filter=REGEX, --benchmark_repetitions=N and --benchmark_format=json.");
  command->callback([&options, command] {
    options.benchmark_flags = command->remaining();
    run_bench(options);
  });
}

std::string explain_failure(const CLI::App* app, const CLI::Error& error) {
  const std::vector<std::string> words = app->remaining();
  if (!app->get_subcommands().empty() || words.empty() || words.front().starts_with('-')) {
    return CLI::FailureMessage::simple(app, error);
  }
  const std::string& command = words.front();
  if (command == "run" || command == "convert") {
    return "streampool: the Python package has that command: python -m streampool " + command +
           "\n";
  }
  return "streampool: no command is named '" + command + "'. Run with --help for the list.\n";
}

ExitCode run(int argc, char** argv) {
  CLI::App app("A stream-ordered caching pool allocator", "streampool");
  app.require_subcommand(0, 1);
  app.failure_message(explain_failure);
  app.set_version_flag("--version", "streampool " STREAMPOOL_VERSION_STRING);
  app.footer("Exit codes: 0 success, 1 out of memory, 2 bad input, 3 any other failure.");
  Options options;
  app.add_subcommand("info", "List the backends and their devices")->callback(run_info);
  add_config(app, options);
  add_replay(app, options);
  add_tune(app, options);
  add_report(app, options);
  add_bench(app, options);
  try {
    app.parse(argc, argv);  // It runs the command too.
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadInput;
  }

  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    std::perror("streampool: cannot write the output");
    return kOtherFailure;
  }
  return kSuccess;
}

ExitCode report(const std::exception& error, ExitCode code) {
  std::cerr << "streampool: " << error.what() << '\n';
  return code;
}

ExitCode run_and_report(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc& error) {
    return report(error, kOutOfMemory);
  } catch (const trace::TraceError& error) {
    return report(error, kBadInput);
  } catch (const Error& error) {
    const bool internal =
        error.code() == ErrorCode::driver || error.code() == ErrorCode::invalid_pointer;
    return report(error, internal ? kOtherFailure : kBadInput);
  } catch (const std::exception& error) {
    return report(error, kOtherFailure);
  }
}

}  // namespace
}  // namespace streampool::cli

int main(int argc, char** argv) { return streampool::cli::run_and_report(argc, argv); }
