// Reads any bytes as a program for the C API: a letter for each step, and a character for each of
// its arguments. So seeds can be typed and read. Every argument is 0 after the end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace streampool::fuzz {

class Script {
 public:
  explicit Script(std::string_view text) : text_(text) {}

  [[nodiscard]] bool has_ended() const { return text_.empty(); }

  char letter() {
    if (text_.empty()) return '0';
    const char next = text_.front();
    text_.remove_prefix(1);
    return next;
  }

  /// A digit stands for itself, and the characters after the digits count on.
  std::size_t below(std::size_t count) { return static_cast<std::uint8_t>(letter() - '0') % count; }

  template <typename List>
  auto& among(List& list) {
    return list[below(std::size(list))];
  }

  /// One of an enum's `count` values, the one after them, or -1.
  template <typename Enum>
  Enum any(int count) {
    const auto value = static_cast<int>(below(count + 2));
    return static_cast<Enum>(value > count ? -1 : value);
  }

  /// A number and a unit, such as "3M". The unit "!" gives a size that no device has.
  std::size_t size() {
    constexpr std::size_t kMostForABlock = std::size_t{64} << 40;
    constexpr std::array kHuge{SIZE_MAX,       SIZE_MAX - 255,     SIZE_MAX / 2 + 1,
                               kMostForABlock, kMostForABlock + 1, std::size_t{1} << 40};
    const std::size_t number = below(80);
    switch (const auto unit = static_cast<std::uint8_t>(letter())) {
      case 'B':
        return number;
      case 'K':
        return number << 10;
      case 'M':
        return number << 20;
      case '!':
        return kHuge[number % kHuge.size()];
      default:  // Powers of two up to 1 MiB, and a byte less or more.
        return number == 0 ? 0 : (number << (unit % 21)) + (unit / 21 % 3) - 1;
    }
  }

  /// 0 gives the default, and 6 to 8 a bad one.
  std::size_t alignment() {
    static constexpr std::array<std::size_t, 12> kAlignments{
        256, 1, 512, 4096, 1 << 16, 1 << 21, 0, 48, 1 << 22, 256, 256, 256};
    return among(kAlignments);
  }

  /// The rest of the line.
  std::string line() {
    std::string line;
    while (!has_ended() && text_.front() != '\n' && text_.front() != '\0') line += letter();
    return line;
  }

 private:
  std::string_view text_;
};

}  // namespace streampool::fuzz
