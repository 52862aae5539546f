// Knob text, and Unified Runtime's string. No pool is made, so `record` opens no file.
#include "src/config/knobs.hpp"

#include <fmt/core.h>

#include <optional>
#include <vector>

#include "src/config/effective.hpp"
#include "src/config/parser.hpp"
#include "src/config/ur_string.hpp"
#include "src/trace/knob_values.hpp"
#include "streampool/error.hpp"
#include "test/fuzz/targets.hpp"

namespace streampool::fuzz {
namespace {

using config::Config;
using config::Knob;
using config::Setting;
using config::UrLimits;
using config::UrString;
using Form = config::Source::Form;

std::size_t memory_size() { return 80 * engine::kGiB; }

/// Nothing if `parse` refuses its text in the documented way.
template <typename Parse>
auto unless_refused(std::string_view message_start, Parse parse)
    -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error& error) {
    require(error.code() == ErrorCode::invalid_argument, "bad text is an invalid argument");
    check_message(error.what(), message_start);
    return std::nullopt;
  }
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& letter : upper) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return upper;
}

std::optional<std::vector<Setting>> parse(std::string_view text, Form form) {
  return unless_refused("bad setting \"", [&] {
    return config::parse_settings(text, {form, form == Form::kCode ? "" : "source"});
  });
}

std::string shown(const Setting& setting) {
  Config config;
  setting.knob->set(config, setting.value, memory_size);
  return setting.knob->get(config).text;
}

bool mean_the_same(const Setting& one, const Setting& other) {
  return one.knob == other.knob && one.scope == other.scope &&
         one.origin.line == other.origin.line && upper_case(shown(one)) == upper_case(shown(other));
}

void check_spelling_makes_no_difference(std::string_view text, Form form) {
  const auto settings = parse(text, form);
  std::string respelt = upper_case(as_on_windows(text));
  if (!text.starts_with(kByteOrderMark)) respelt.insert(0, kByteOrderMark);
  const auto again = parse(respelt, form);
  require(settings.has_value() == again.has_value() &&
              (!settings || std::ranges::equal(*settings, *again, mean_the_same)),
          "letter case, line ends and a byte-order mark make no difference");
}

void check_values_read_back(const Config& config) {
  for (const Knob& knob : config::knobs()) {
    const config::Value value = knob.get(config);
    Config again;
    knob.set(again, value.text, memory_size);
    require(knob.get(again).datum == value.datum, "a value reads back as it is shown", value.text);
  }
}

void check_pool_gets(const config::Target& target, std::string_view text,
                     const std::vector<Setting>& settings) {
  const config::Effective effective = config::resolve(target, text, memory_size);
  const Config& config = effective.config;
  check_values_read_back(config);
  require(config.pooling == (config.pool.max_poolable_size != 0), "the two pooling knobs agree");
  for (const Knob& knob : config::knobs()) {
    // These depend on each other, or on the kind of memory.
    if (knob.name == "pooling" || knob.name == "max_poolable_size") continue;
    if (knob.name == "mapping" && target.kind != MemoryKind::device) continue;
    if (knob.name == "overflow" && target.kind != MemoryKind::device) {
      require(config.pool.overflow == 0, "only device memory overflows");
      continue;
    }
    const Setting* winner = nullptr;
    for (const Setting& setting : settings) {
      if (setting.knob != &knob || !setting.scope.covers(effective.target)) continue;
      if (winner == nullptr || setting.scope.specificity() >= winner->scope.specificity()) {
        winner = &setting;
      }
    }
    require(knob.get(config).text == (winner != nullptr ? shown(*winner) : knob.default_text()),
            "a knob has the last of its narrowest settings, or its default", knob.name);
  }
}

void check_placement_knobs(std::string_view text) {
  const auto values =
      unless_refused("bad setting \"", [&] { return trace::parse_placement_knobs(text); });
  if (!values) return;
  require(!values->contains("record"), "a trace's knobs name no file");
  require(trace::parse_placement_knobs(trace::to_string(*values)) == *values,
          "a trace's knobs read back as they are written");
}

/// In Unified Runtime's own form, with nothing left to guess.
std::string written(const UrString& string) {
  const auto field = [](std::optional<std::size_t> value) {
    return value ? std::to_string(*value) : "";
  };
  std::string text = fmt::format("{:d};{}", string.enable_buffers, field(string.max_pool_size));
  for (std::size_t kind = 0; kind < config::kUrKinds.size(); ++kind) {
    const UrLimits& limits = string.limits[kind];
    text += fmt::format(";{}:{},{},{}", to_string(config::kUrKinds[kind]),
                        field(limits.max_poolable_size), field(limits.capacity),
                        field(limits.slab_min_size));
  }
  return text;
}

std::optional<UrString> parse_ur(std::string_view text) {
  return unless_refused("bad field \"", [&] { return config::parse_ur_string(text, "VARIABLE"); });
}

void check_knobs_say_the_same(const UrString& string) {
  const std::string knobs = string.to_knobs();
  const engine::Settings defaults;
  for (std::size_t kind = 0; kind < config::kUrKinds.size(); ++kind) {
    const UrLimits& given = string.limits[kind];
    const engine::Settings got =
        config::resolve({Backend::sim, 0, config::kUrKinds[kind]}, knobs, memory_size).config.pool;
    const std::size_t poolable = given.max_poolable_size.value_or(defaults.max_poolable_size);
    require(got.max_poolable_size == (string.enable_buffers ? poolable : 0) &&
                got.max_idle == string.max_pool_size.value_or(defaults.max_idle) &&
                got.capacity == given.capacity &&
                got.min_growth == given.slab_min_size.value_or(defaults.min_growth),
            "the knobs change what the string gives, and nothing else", knobs);
  }
}

}  // namespace

void fuzz_knobs(std::string_view input) {
  check_spelling_makes_no_difference(input, Form::kFile);
  check_spelling_makes_no_difference(input, Form::kVariable);
  const auto settings = parse(input, Form::kCode);
  if (!settings) return;
  check_placement_knobs(input);
  for (const config::Target& target : {config::Target{Backend::cuda, 1, MemoryKind::device},
                                       {Backend::sim, 0, MemoryKind::shared},
                                       {Backend::host, 0, MemoryKind::write_combined}}) {
    check_pool_gets(target, input, *settings);
  }
}

void fuzz_ur_string(std::string_view input) {
  const std::optional<UrString> string = parse_ur(input);
  const std::optional<UrString> upper = parse_ur(upper_case(input));
  require(string.has_value() == upper.has_value(), "letter case makes no difference");
  if (!string) return;
  const std::string text = written(*string);
  require(written(*upper) == text, "letter case makes no difference", text);
  require(written(config::parse_ur_string(text)) == text, "it reads back as it is written", text);
  check_knobs_say_the_same(*string);
  check_knobs_say_the_same(string->with_defaults());
}

}  // namespace streampool::fuzz
