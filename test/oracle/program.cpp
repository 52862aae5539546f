#include "test/oracle/program.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace streampool::oracle {
namespace {

constexpr auto kVerbs = std::to_array<std::string_view>(
    {"open_device", "open_pool",   "open_queue",    "rewrap", "enable_peers", "spread",
     "allocate",    "use",         "tag",           "free",   "record",       "wait",
     "query",       "run",         "stall",         "resume", "synchronize",  "trim",
     "limit",       "budget",      "begin_capture", "join",   "end_capture",  "drop_graph",
     "pause_pool",  "resume_pool", "bring_home",    "audit",  "fail",         "lose_device"});
static_assert(kVerbs.size() == static_cast<std::size_t>(Verb::kLoseDevice) + 1);

constexpr auto kWays =
    std::to_array<std::string_view>({"usual",         "no_mapping",     "maps_once",
                                     "few_addresses", "blocking_frees", "no_device_events",
                                     "in_budget",     "external",       "wrapped",
                                     "raw",           "per_thread",     "framework",
                                     "sync",          "hidden_wait",    "declared",
                                     "undeclared",    "whole_device",   "abandoned",
                                     "driver_memory", "host_memory"});
static_assert(kWays.size() == static_cast<std::size_t>(Way::kHostMemory) + 1);

constexpr auto kFieldNames = std::to_array<std::string_view>(
    {"block", "pool", "queue", "device", "size", "other", "touches"});
constexpr std::array kFields{&Step::block, &Step::pool,  &Step::queue,  &Step::device,
                             &Step::size,  &Step::other, &Step::touches};

std::size_t index_of(const auto& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::invalid_argument("unknown word: " + std::string(name));
  return static_cast<std::size_t>(found - names.begin());
}

Step parse_step(const std::string& line) {
  std::istringstream words(line);
  std::string word;
  words >> word;
  Step step{.verb = static_cast<Verb>(index_of(kVerbs, word))};
  while (words >> word) {
    const std::size_t sign = word.find('=');
    if (sign == std::string::npos) {
      step.way = static_cast<Way>(index_of(kWays, word));
    } else if (word.starts_with("knobs=")) {
      step.knobs = word.substr(sign + 1);
    } else {
      step.*kFields.at(index_of(kFieldNames, word.substr(0, sign))) =
          std::stoull(word.substr(sign + 1));
    }
  }
  return step;
}

/// The step with one thing about it made plainer, in each way that there is.
std::vector<Step> plainer_than(const Step& step) {
  std::vector<Step> plainer;
  const auto add = [&](auto change) {
    Step changed = step;
    change(changed);
    if (changed != step) plainer.push_back(std::move(changed));
  };
  add([](Step& changed) { changed.way = Way::kUsual; });
  add([](Step& changed) { changed.touches = 0; });
  add([](Step& changed) { changed.other = 0; });
  // Each knob ends with a comma.
  for (std::size_t start = 0; start < step.knobs.size();) {
    const std::size_t end = std::min(step.knobs.find(',', start), step.knobs.size()) + 1;
    add([&](Step& changed) { changed.knobs.erase(start, end - start); });
    start = end;
  }
  return plainer;
}

}  // namespace

std::string to_text(const Program& program) {
  std::ostringstream text;
  for (const Step& step : program) {
    text << kVerbs.at(static_cast<std::size_t>(step.verb));
    if (step.way != Way::kUsual) text << ' ' << kWays.at(static_cast<std::size_t>(step.way));
    for (std::size_t field = 0; field < kFields.size(); ++field) {
      const std::size_t value = step.*kFields.at(field);
      if (value != 0) text << ' ' << kFieldNames.at(field) << '=' << value;
    }
    if (!step.knobs.empty()) text << " knobs=" << step.knobs;
    text << '\n';
  }
  return text.str();
}

Program parse(std::string_view text) {
  Program program;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (!line.starts_with('#')) program.push_back(parse_step(line));
  }
  return program;
}

Program load(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return parse(text.str());
}

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  const auto adopt = [&](Program candidate) {
    const bool is_adopted = candidate != program && fails(candidate);
    if (is_adopted) program = std::move(candidate);
    return is_adopted;
  };
  const auto try_without = [&](auto is_left_out) {
    Program rest = program;
    std::erase_if(rest, is_left_out);
    adopt(std::move(rest));
  };
  for (Program before; before != program;) {
    before = program;
    for (std::size_t verb = 0; verb < kVerbs.size(); ++verb) {
      try_without([&](const Step& step) { return step.verb == static_cast<Verb>(verb); });
    }
    for (std::size_t count = program.size() / 2; count > 0; count /= 2) {
      // From the end, since all that comes after the failure can go.
      for (std::size_t end = program.size(); end >= count; end -= count) {
        Program rest = program;
        const auto last = rest.begin() + static_cast<std::ptrdiff_t>(end);
        rest.erase(last - static_cast<std::ptrdiff_t>(count), last);
        adopt(std::move(rest));
      }
    }
    for (std::size_t block = 1; block < kBlockCount; ++block) {
      try_without([&](const Step& step) { return step.block == block; });
    }
    for (std::size_t index = 0; index < program.size(); ++index) {
      for (const Step& plainer : plainer_than(program[index])) {
        Program changed = program;
        changed[index] = plainer;
        if (adopt(std::move(changed))) break;
      }
    }
  }
  return program;
}

}  // namespace streampool::oracle
