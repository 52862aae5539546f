// The types that knobs have: how each is read, and how it is shown.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "pool/policy/settings.hpp"
#include "src/base/errors.hpp"
#include "src/config/text.hpp"
#include "src/config/values.hpp"

namespace streampool::config::types {

inline Value none() { return {"none", nullptr}; }
inline Value word(const std::string& text) { return {text, text}; }

/// Or a percentage.
struct Size {
  static std::size_t parse(std::string_view text, const MemorySize& whole) {
    return parse_size_or_percentage(lower_case(text), whole);
  }
  static Value show(std::size_t bytes) { return {format_size(bytes), bytes}; }
};

/// Never a percentage.
template <std::size_t kMost>
struct SizeUpTo : Size {
  static std::size_t parse(std::string_view text, const MemorySize& /*whole*/) {
    const std::size_t bytes = parse_size(lower_case(text));
    if (bytes > kMost) detail::reject_argument("the most is " + format_size(kMost));
    return bytes;
  }
};

struct Cap {
  static std::size_t parse(std::string_view text, const MemorySize& whole) {
    return lower_case(text) == "none" ? engine::kUnlimited : Size::parse(text, whole);
  }
  static Value show(std::size_t bytes) {
    return bytes == engine::kUnlimited ? none() : Size::show(bytes);
  }
};

struct Count {
  static std::size_t parse(std::string_view text, const MemorySize& /*whole*/) {
    return parse_count(text);
  }
  static Value show(std::size_t count) { return {std::to_string(count), count}; }
};

template <typename Type>
struct OrAuto {
  static std::optional<std::size_t> parse(std::string_view text, const MemorySize& whole) {
    if (lower_case(text) == "auto") return std::nullopt;
    return Type::parse(text, whole);
  }
  static Value show(std::optional<std::size_t> value) {
    return value ? Type::show(*value) : word("auto");
  }
};

struct Time {
  static std::chrono::nanoseconds parse(std::string_view text, const MemorySize& /*whole*/) {
    return parse_time(lower_case(text));
  }
  static Value show(std::chrono::nanoseconds time) {
    return {format_time(time), std::chrono::duration<double>(time).count()};
  }
};

struct TimeOrNone {
  using Optional = std::optional<std::chrono::nanoseconds>;

  static Optional parse(std::string_view text, const MemorySize& whole) {
    if (lower_case(text) == "none") return std::nullopt;
    return Time::parse(text, whole);
  }
  static Value show(Optional time) { return time ? Time::show(*time) : none(); }
};

struct Flag {
  static bool parse(std::string_view text, const MemorySize& /*whole*/) {
    const std::optional<bool> flag = as_flag(lower_case(text));
    if (!flag) detail::reject_argument("expected true or false");
    return *flag;
  }
  static Value show(bool flag) { return {flag ? "true" : "false", flag}; }
};

struct Mapping {
  static engine::Mapping parse(std::string_view text, const MemorySize& /*whole*/) {
    if (lower_case(text) == "auto") return engine::Mapping::kAuto;
    if (lower_case(text) == "single") return engine::Mapping::kSingle;
    const std::optional<bool> flag = as_flag(lower_case(text));
    if (!flag) detail::reject_argument("expected auto, on, off or single");
    return *flag ? engine::Mapping::kOn : engine::Mapping::kOff;
  }
  static Value show(engine::Mapping mapping) {
    if (mapping == engine::Mapping::kAuto) return word("auto");
    if (mapping == engine::Mapping::kSingle) return word("single");
    return word(mapping == engine::Mapping::kOn ? "on" : "off");
  }
};

struct RecordPath {
  static std::string parse(std::string_view text, const MemorySize& /*whole*/) {
    const std::optional<bool> flag = as_flag(lower_case(text));
    if (lower_case(text) == "none" || flag == false) return {};
    if (text.empty() || text.ends_with('/') || flag) {
      detail::reject_argument("expected a file's path, or none");
    }
    return std::string(text);
  }
  static Value show(const std::string& path) { return path.empty() ? none() : word(path); }
};

}  // namespace streampool::config::types
