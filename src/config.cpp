#include "src/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "streampool/error.hpp"

namespace streampool::detail {
namespace {

template <typename Value>
using Names = std::initializer_list<std::pair<std::string_view, Value>>;

[[noreturn]] void reject(const std::string& cause) {
  throw Error(ErrorCode::invalid_argument, cause);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

template <typename Value>
Value parse_choice(std::string_view text, Names<Value> choices, std::string_view expected) {
  for (const auto& [name, value] : choices) {
    if (text == name) return value;
  }
  reject(fmt::format("expected {}", expected));
}

/// A number, which may have a fraction, times its unit.
std::size_t parse_amount(std::string_view text, Names<double> units, std::string_view expected) {
  constexpr double kTooLarge = 0x1p62;
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [unit, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) reject(fmt::format("expected {}", expected));
  const double amount = number * parse_choice(trim({unit, end}), units, expected);
  if (amount >= kTooLarge) reject("the value is too large");
  return static_cast<std::size_t>(amount);
}

std::size_t parse_size(std::string_view text) {
  // clang-format off
  return parse_amount(text,
                      {{"", 1}, {"b", 1},
                       {"k", 0x1p10}, {"kb", 0x1p10}, {"kib", 0x1p10},
                       {"m", 0x1p20}, {"mb", 0x1p20}, {"mib", 0x1p20},
                       {"g", 0x1p30}, {"gb", 0x1p30}, {"gib", 0x1p30},
                       {"t", 0x1p40}, {"tb", 0x1p40}, {"tib", 0x1p40}},
                      "a size such as 4096, 512M or 1.5GiB");
  // clang-format on
}

std::size_t parse_cap(std::string_view text) {
  return text == "none" ? engine::kUnlimited : parse_size(text);
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
  if (text == "0") return {};
  return std::chrono::nanoseconds(parse_amount(text, {{"us", 1e3}, {"ms", 1e6}, {"s", 1e9}},
                                               "a time such as 500us, 20ms or 1.5s, or 0"));
}

bool parse_flag(std::string_view text) {
  return parse_choice<bool>(
      text,
      {{"true", true}, {"on", true}, {"1", true}, {"false", false}, {"off", false}, {"0", false}},
      "true or false");
}

engine::Mapping parse_mapping(std::string_view text) {
  using engine::Mapping;
  return parse_choice<Mapping>(
      text, {{"auto", Mapping::kAuto}, {"on", Mapping::kOn}, {"off", Mapping::kOff}},
      "auto, on or off");
}

struct Knob {
  std::string_view name;
  void (*set)(Config& config, std::string_view value);
};

constexpr std::array kKnobs = std::to_array<Knob>({
    {"capacity",
     [](Config& config, auto value) {
       config.pool.capacity =
           value == "auto" ? std::nullopt
                           : std::optional(parse_amount(value, {{"", 1}}, "a count or auto"));
     }},
    {"initial_size",
     [](Config& config, auto value) { config.pool.initial_size = parse_size(value); }},
    {"limit", [](Config& config, auto value) { config.pool.limit = parse_cap(value); }},
    {"mapping", [](Config& config, auto value) { config.pool.mapping = parse_mapping(value); }},
    {"max_idle", [](Config& config, auto value) { config.pool.max_idle = parse_cap(value); }},
    {"max_pending",
     [](Config& config, auto value) {
       config.pool.max_pending = value == "auto" ? std::nullopt : std::optional(parse_cap(value));
     }},
    {"max_poolable_size",
     [](Config& config, auto value) { config.pool.max_poolable_size = parse_cap(value); }},
    {"min_bucket_size",
     [](Config& config, auto value) { config.pool.min_bucket_size = parse_size(value); }},
    {"record", [](Config& config, auto value) { config.record = value; }},
    {"slab_size", [](Config& config, auto value) { config.pool.slab_size = parse_size(value); }},
    {"max_wait", [](Config& config, auto value) { config.pool.max_wait = parse_duration(value); }},
    {"pooling",
     [](Config& config, auto value) {
       config.pool.max_poolable_size = parse_flag(value) ? engine::kUnlimited : 0;
     }},
    {"read_only", [](Config& config, auto value) { config.read_only = parse_flag(value); }},
    {"release_after",
     [](Config& config, auto value) {
       config.pool.release_after =
           value == "none" ? std::nullopt : std::optional(parse_duration(value));
     }},
    {"release_threshold",
     [](Config& config, auto value) { config.pool.release_threshold = parse_cap(value); }},
    {"streams_outlive_pool",
     [](Config& config, auto value) { config.streams_outlive_pool = parse_flag(value); }},
    {"zero_init", [](Config& config, auto value) { config.pool.zero_init = parse_flag(value); }},
});

void apply_setting(std::string_view setting, Config& config) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string_view::npos) reject("expected name=value");
  const std::string name = lower_case(trim(setting.substr(0, equals)));
  const auto* const knob = std::ranges::find(kKnobs, name, &Knob::name);
  if (knob == kKnobs.end()) {
    std::array<std::string_view, kKnobs.size()> names;
    std::ranges::transform(kKnobs, names.begin(), &Knob::name);
    reject(fmt::format("unknown knob; the knobs are {}", fmt::join(names, ", ")));
  }
  const std::string_view value = trim(setting.substr(equals + 1));
  knob->set(config, name == "record" ? std::string(value) : lower_case(value));
}

Config parse(std::string_view knobs, Config config, std::string_view source) {
  while (!knobs.empty()) {
    const std::size_t end = std::min(knobs.find_first_of(",;\n"), knobs.size());
    const std::string_view setting = trim(knobs.substr(0, end));
    knobs.remove_prefix(std::min(end + 1, knobs.size()));
    try {
      if (!setting.empty()) apply_setting(setting, config);
    } catch (const Error& error) {
      reject(fmt::format("bad setting \"{}\"{}: {}", setting, source, error.what()));
    }
  }
  return config;
}

}  // namespace

Config parse_config(std::string_view knobs, Config base) {
  return parse(knobs, std::move(base), "");
}

Config environment_config() {
  const char* const knobs = std::getenv("STREAMPOOL_CONF");  // NOLINT(concurrency-mt-unsafe)
  Config config = parse(knobs != nullptr ? knobs : "", {}, " in STREAMPOOL_CONF");
  if (config.read_only)
    reject("read_only in STREAMPOOL_CONF: only a pool's own code can promise it");
  return config;
}

}  // namespace streampool::detail
