#include "src/trace/number.hpp"

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <system_error>

#include "src/trace/error.hpp"

namespace streampool::trace {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

std::optional<std::uint64_t> from_digits(std::string_view digits, int base = 10) {
  if (digits.starts_with('+')) digits.remove_prefix(1);
  std::uint64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

// Takes "1024.0" and "1.024E+03". Not "1.000", which may be a thousand, nor "1.02E+03", which may
// have been rounded.
std::optional<std::uint64_t> from_decimal(std::string_view text) {
  const std::size_t mark = text.find_first_of("eE");
  const std::string_view mantissa = text.substr(0, mark);
  const std::size_t point = mantissa.find_first_of(".,");
  const std::string_view fraction = point == kNowhere ? "" : mantissa.substr(point + 1);
  if (mark == kNowhere && fraction.size() == 3) return std::nullopt;

  const std::optional<std::uint64_t> shift =
      mark == kNowhere ? 0 : from_digits(text.substr(mark + 1));
  if (!shift || *shift > fraction.size() || fraction.find_first_not_of('0', *shift) != kNowhere) {
    return std::nullopt;
  }
  return from_digits(std::string(mantissa.substr(0, point)).append(fraction.substr(0, *shift)));
}

std::string_view why_refused(std::string_view text) {
  const auto has_only = [text](std::string_view bytes) {
    return text.find_first_not_of(bytes) == kNowhere;
  };
  if (text.find_first_of("0123456789") == kNowhere) return "is not a number";
  if (text.starts_with('-')) return "is negative";
  if (has_only("0123456789")) return "does not fit in 64 bits";
  if (has_only("0123456789.,")) {
    return "has a fraction or a thousands separator; write a whole number in digits alone";
  }
  if (has_only("0123456789.,eE+-") && text.find_first_of("eE") != kNowhere) {
    return "is in scientific notation, which may have lost digits; write it in full";
  }
  return "is not a plain whole number of 64 bits; write digits alone, with no unit or separator";
}

}  // namespace

std::uint64_t parse_unusual_number(std::string_view column, std::string_view text) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  std::optional<std::uint64_t> number =
      hexadecimal ? from_digits(text.substr(2), 16) : from_digits(text);
  if (!number) number = from_decimal(text);
  if (!number) throw TraceError("{} {} {}", column, quote(text), why_refused(text));
  return *number;
}

}  // namespace streampool::trace
