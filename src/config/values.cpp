#include "src/config/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>

#include "src/base/errors.hpp"
#include "src/config/text.hpp"

namespace streampool::config {
namespace {

using detail::reject_argument;

struct Unit {
  std::string_view name;
  std::uint64_t worth;
};

constexpr auto kSizeUnits = std::to_array<Unit>(
    {{"", 1}, {"K", 1ULL << 10}, {"M", 1ULL << 20}, {"G", 1ULL << 30}, {"T", 1ULL << 40}});
constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"ns", 1}, {"us", 1'000}, {"ms", 1'000'000}, {"s", 1'000'000'000}, {"min", 60'000'000'000}});

constexpr std::string_view kSizeExpected = "expected a size such as 4096, 512M or 1.5GiB";
constexpr std::string_view kTimeExpected = "expected a time such as 500us, 20ms or 1.5s, or 0";

struct Amount {
  double number = 0;
  bool has_point = false;
  std::string_view unit;
};

Amount read_amount(std::string_view text, std::string_view expected) {
  if (text.find(',') != std::string_view::npos) {
    reject_argument("a comma in a number is ambiguous: write 1.5 or 1500");
  }
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const char* const end = digits.data() + digits.size();
  Amount amount{.has_point = digits.find('.') != std::string_view::npos,
                .unit = trim(text.substr(digits.size()))};
  const auto read = std::from_chars(digits.data(), end, amount.number, std::chars_format::fixed);
  if (read.ec != std::errc() || read.ptr != end) reject_argument(std::string(expected));
  return amount;
}

std::size_t to_whole(double number) {
  if (number >= 0x1p62) reject_argument("the value is too large");
  return static_cast<std::size_t>(number);
}

std::uint64_t worth_of(std::string_view name, std::span<const Unit> units,
                       std::string_view expected) {
  for (const Unit& unit : units) {
    if (name == lower_case(unit.name)) return unit.worth;
  }
  reject_argument(std::string(expected));
}

/// "gib", "gi" and "gb" are "g", and "bytes" is nothing.
std::string_view size_prefix(std::string_view unit) {
  if (unit == "b" || unit == "byte" || unit == "bytes") return {};
  const std::string_view rest = unit.substr(std::min<std::size_t>(1, unit.size()));
  return rest == "b" || rest == "i" || rest == "ib" ? unit.substr(0, 1) : unit;
}

std::string format_amount(std::uint64_t amount, std::span<const Unit> units) {
  if (amount == 0) return "0";
  const Unit& unit = *std::ranges::find_if(
      units.rbegin(), units.rend(), [&](const Unit& next) { return amount % next.worth == 0; });
  return fmt::format("{}{}", amount / unit.worth, unit.name);
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const Amount amount = read_amount(text, kSizeExpected);
  const std::uint64_t worth = worth_of(size_prefix(amount.unit), kSizeUnits, kSizeExpected);
  // 0.8 may mean 80%, and 1.024 may mean 1024.
  if (worth == 1 && amount.has_point) {
    reject_argument("bytes have no fractions: give a unit, as in 1.5G, or write 80% for 0.8");
  }
  return to_whole(amount.number * static_cast<double>(worth));
}

std::size_t parse_size_or_percentage(std::string_view text, const MemorySize& whole) {
  const Amount amount = read_amount(text, kSizeExpected);
  if (amount.unit != "%") return parse_size(text);
  if (amount.number > 100) reject_argument("a percentage is at most 100");
  return to_whole(static_cast<double>(whole()) * amount.number / 100);
}

std::size_t parse_count(std::string_view text) {
  constexpr std::string_view kExpected = "expected a whole number";
  const Amount amount = read_amount(text, kExpected);
  if (amount.has_point || !amount.unit.empty()) reject_argument(std::string(kExpected));
  return to_whole(amount.number);
}

std::chrono::nanoseconds parse_time(std::string_view text) {
  if (text == "0") return {};
  const Amount amount = read_amount(text, kTimeExpected);
  const auto worth = static_cast<double>(worth_of(amount.unit, kTimeUnits, kTimeExpected));
  return std::chrono::nanoseconds(to_whole(std::round(amount.number * worth)));
}

std::optional<bool> as_flag(std::string_view text) {
  if (text == "true" || text == "on" || text == "yes" || text == "1") return true;
  if (text == "false" || text == "off" || text == "no" || text == "0") return false;
  return std::nullopt;
}

std::string format_size(std::size_t bytes) { return format_amount(bytes, kSizeUnits); }

std::string format_time(std::chrono::nanoseconds time) {
  return format_amount(static_cast<std::uint64_t>(time.count()), kTimeUnits);
}

}  // namespace streampool::config
