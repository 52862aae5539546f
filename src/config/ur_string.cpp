#include "src/config/ur_string.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "pool/base/units.hpp"
#include "src/base/errors.hpp"
#include "src/config/text.hpp"
#include "src/config/values.hpp"

namespace streampool::config {
namespace {

using detail::reject_argument;
using engine::kKiB;
using engine::kMiB;

constexpr std::size_t kNowhere = std::string_view::npos;

constexpr std::array<UrLimits, kUrKinds.size()> kDefaults{{{2 * kMiB, 4, 64 * kKiB},
                                                           {4 * kMiB, 4, 64 * kKiB},
                                                           {0, 0, 2 * kMiB},
                                                           {4 * kMiB, 4, 2 * kMiB}}};

/// Unified Runtime takes a unit here too. Mostly that is the end of a number such as 1,5G.
std::size_t parse_capacity(std::string_view text) {
  const std::size_t capacity = parse_size(text);
  if (capacity >= kMiB || (text.size() > 1 && text[0] == '0' && is_digit(text[1]))) {
    reject_argument("a comma starts the Capacity, which is a count; write 1.5G or 1024");
  }
  return capacity;
}

std::size_t parse_slab_size(std::string_view text) {
  const std::size_t size = parse_size(text);
  if (size > engine::kMaxRequest) reject_argument("the SlabMinSize is too large");
  return size;
}

struct Limit {
  std::optional<std::size_t> UrLimits::*field;
  std::size_t (*parse)(std::string_view text);
  std::string_view knob;
  std::string (*format)(std::size_t value);
};

constexpr auto kLimits = std::to_array<Limit>({
    {&UrLimits::max_poolable_size, parse_size, "max_poolable_size", format_size},
    {&UrLimits::capacity, parse_capacity, "capacity",
     [](std::size_t count) { return std::to_string(count); }},
    {&UrLimits::slab_min_size, parse_slab_size, "slab_size", format_size},
});

void overlay(UrLimits& limits, const UrLimits& given) {
  for (const Limit& limit : kLimits) {
    if (given.*limit.field) limits.*limit.field = given.*limit.field;
  }
}

std::size_t index_of_kind(std::string_view name) {
  std::array<std::string_view, kUrKinds.size()> names;
  std::ranges::transform(kUrKinds, names.begin(), [](MemoryKind kind) { return to_string(kind); });
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) reject_unknown("kind", name, names);
  return static_cast<std::size_t>(found - names.begin());
}

void read_limits(std::string_view field, UrString& string) {
  const std::size_t colon = field.find(':');
  const std::vector<std::string_view> numbers = split(field.substr(colon + 1), ',');
  if (numbers.size() > kLimits.size()) {
    reject_argument("expected at most MaxPoolableSize,Capacity,SlabMinSize");
  }
  UrLimits given;
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    if (!numbers[index].empty()) given.*kLimits[index].field = kLimits[index].parse(numbers[index]);
  }
  if (colon != kNowhere) {
    overlay(string.limits[index_of_kind(trim(field.substr(0, colon)))], given);
  } else {
    for (UrLimits& limits : string.limits) overlay(limits, given);
  }
}

void read_enable_buffers(std::string_view field, UrString& string) {
  if (field != "0" && field != "1") {
    reject_argument(
        "the first number is EnableBuffers, 0 or 1: write 1;SIZE for MaxPoolSize, or 1;;LIMITS");
  }
  string.enable_buffers = field == "1";
}

void read_max_pool_size(std::string_view field, UrString& string) {
  const std::size_t comma = field.find(',');
  if (comma == kNowhere) {
    string.max_pool_size = parse_size(field);
  } else if (is_digit(trim(field.substr(0, comma)).back())) {
    reject_argument("a comma here is ambiguous: write 1.5G or 1500 for MaxPoolSize, or 1;;LIMITS");
  } else {
    read_limits(field, string);  // As in "1;1M,4,64K", which leaves MaxPoolSize out.
  }
}

}  // namespace

UrString UrString::with_defaults() const {
  UrString whole{enable_buffers, max_pool_size, kDefaults};
  for (std::size_t kind = 0; kind < limits.size(); ++kind) {
    overlay(whole.limits[kind], limits[kind]);
  }
  return whole;
}

std::string UrString::to_knobs() const {
  std::vector<std::string> settings;
  if (!enable_buffers) settings.emplace_back("pooling=false");
  if (max_pool_size) settings.push_back("max_idle=" + format_size(*max_pool_size));
  for (const Limit& limit : kLimits) {
    const bool is_common = std::ranges::all_of(limits, [&](const UrLimits& other) {
      return other.*limit.field == limits[0].*limit.field;
    });
    for (std::size_t kind = 0; kind < (is_common ? 1 : limits.size()); ++kind) {
      const std::optional<std::size_t> value = limits[kind].*limit.field;
      if (!value) continue;
      const std::string scope = is_common ? "" : fmt::format("{}.", to_string(kUrKinds[kind]));
      settings.push_back(fmt::format("{}{}={}", scope, limit.knob, limit.format(*value)));
    }
  }
  return fmt::format("{}", fmt::join(settings, ","));
}

UrString parse_ur_string(std::string_view text, std::string_view variable) {
  // The first two fields that are empty or numbers are these, wherever they stand.
  constexpr std::array kPositional{read_enable_buffers, read_max_pool_size};
  std::size_t position = 0;
  UrString string;
  for (const std::string_view field : split(text, ';')) {
    const bool is_positional =
        position < kPositional.size() && (field.empty() || is_digit(field[0]) || field[0] == '.');
    const auto read = is_positional ? kPositional[position++] : read_limits;
    try {
      if (!field.empty()) read(lower_case(field), string);
    } catch (const Error& error) {
      reject_argument("bad field {} of {}{}{}: {}", quote(field), quote(text),
                      variable.empty() ? "" : " in ", variable, error.what());
    }
  }
  return string;
}

}  // namespace streampool::config
