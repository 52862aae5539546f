#pragma once

#include <unistd.h>

#include <utility>

namespace streampool::engine {

/// Owns a file descriptor, unless it is negative.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int number) : number_(number) {}
  UniqueFd(UniqueFd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    UniqueFd replaced(std::move(other));
    std::swap(number_, replaced.number_);
    return *this;
  }
  ~UniqueFd() {
    if (is_open()) ::close(number_);
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }
  /// Without closing it.
  void forget() { number_ = -1; }

 private:
  int number_ = -1;
};

}  // namespace streampool::engine
