// The long campaign. Programs run in child processes, so that one that crashes can be shrunk too.
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <limits>
#include <new>
#include <string>
#include <string_view>

#include "test/oracle/program.hpp"
#include "test/oracle/run.hpp"

namespace streampool::oracle {
namespace {

constexpr unsigned kSecondsForOneProgram = 120;
/// A program with threads fails only in some of their orders.
constexpr int kTriesWithThreads = 10;
constexpr std::chrono::seconds kTimeToShrink{30};

/// Shared with the children.
struct Progress {
  std::uint64_t seed = 0;
  Tally tally;
  std::array<char, 1000> finding{};
};

Progress& progress() {
  static auto* const shared = new (mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Progress;
  return *shared;
}

void run_or_exit(const Program& program) {
  alarm(kSecondsForOneProgram);
  const Result result = run(program);
  progress().tally += result.tally;
  if (result.finding.empty()) return;
  result.finding.copy(progress().finding.data(), progress().finding.size() - 1);
  _exit(1);
}

/// What went wrong in a child that ran `work`, or nothing.
std::string in_child(const std::function<void()>& work) {
  progress().finding = {};
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0 || progress().finding.front() != 0) return progress().finding.data();
  return fmt::format("crashed or hung: status {}", status);
}

std::string finding_of(const Program& program) {
  const bool has_threads = std::ranges::count(program, Verb::kSpread, &Step::verb) != 0;
  return in_child([&] {
    for (int left = has_threads ? kTriesWithThreads : 1; left > 0; --left) run_or_exit(program);
  });
}

void print_shrunk(const Program& program, const std::string& finding) {
  // Up to the figures, so that one failure does not turn into another.
  const std::string kind = finding.substr(0, finding.find_first_of(":0123456789"));
  const auto end = std::chrono::steady_clock::now() + kTimeToShrink;
  const Program shortest = shrink(program, [&](const Program& part) {
    return std::chrono::steady_clock::now() < end && finding_of(part).starts_with(kind);
  });
  fmt::print("# {}\n{}", finding_of(shortest), to_text(shortest));
}

int campaign(int count, char** arguments) {
  CLI::App app("Runs seeded random programs against the oracle, and shrinks one that fails.");
  Recipe recipe{.seed = 1};
  std::uint64_t operations = 100'000'000;
  double seconds = std::numeric_limits<double>::infinity();
  std::string file;
  bool is_unshrunk = false;
  app.add_option("--seed", recipe.seed, "The first program's");
  app.add_option("--operations", operations, "Stop after so many calls of the library");
  app.add_option("--seconds", seconds, "Or after so long");
  app.add_option("--threads-in", recipe.odds_of_threads, "One program in so many has threads")
      ->check(CLI::PositiveNumber);
  app.add_option("--program", file, "Run this program instead")->check(CLI::ExistingFile);
  app.add_flag("--unshrunk", is_unshrunk, "Only name the failure");
  CLI11_PARSE(app, count, arguments);

  if (!file.empty()) {
    const std::string finding = run(load(file)).finding;
    fmt::print("{}\n", finding.empty() ? "no finding" : finding);
    return finding.empty() ? 0 : 1;
  }
  const auto start = std::chrono::steady_clock::now();
  const std::string finding = in_child([&] {
    for (; progress().tally.operations < operations &&
           std::chrono::steady_clock::now() - start < std::chrono::duration<double>(seconds);
         ++recipe.seed) {
      progress().seed = recipe.seed;
      run_or_exit(generate(recipe));
    }
  });
  const Tally tally = progress().tally;
  fmt::print(
      "# seeds {} to {}: {} operations, {} stitches, {} moves, {} waits, {} out-of-memories, {} "
      "graphs, "
      "{} audits, {} faults, {} undeclared uses, {} resumes, {} overflows, {} homecomings\n# {}\n",
      recipe.seed, progress().seed, tally.operations, tally.stitches, tally.moves, tally.waits,
      tally.out_of_memories, tally.graphs, tally.audits, tally.faults, tally.undeclared_uses,
      tally.resumes, tally.overflows, tally.homecomings, finding.empty() ? "no finding" : finding);
  if (finding.empty()) return 0;
  (void)std::fflush(stdout);
  recipe.seed = progress().seed;
  if (!is_unshrunk) print_shrunk(generate(recipe), finding);
  return 1;
}

}  // namespace
}  // namespace streampool::oracle

int main(int count, char** arguments) {
  try {
    return streampool::oracle::campaign(count, arguments);
  } catch (const std::exception& failure) {
    (void)std::fprintf(stderr, "%s\n", failure.what());
    return 2;
  }
}
