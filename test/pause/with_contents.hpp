// Blocks whose every word is known.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {

using Words = std::vector<std::uint32_t>;

class WithContents : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (!IsSkipped()) queue_.emplace(device());
  }

  const Queue& queue() { return *queue_; }
  static Pool open(const std::string& knobs = "") { return Pool(device(), "mapping=on," + knobs); }

  /// No two words of a test are the same, so a copy to the wrong place shows.
  struct Filled {
    Buffer buffer;
    std::uint32_t first = 0;
  };
  static Words words_of(const Filled& block) {
    Words words(block.buffer.size() / sizeof(std::uint32_t));
    std::iota(words.begin(), words.end(), block.first);
    return words;
  }
  Filled make(const Pool& pool, std::size_t size) {
    Filled block{Buffer(pool, size, queue()), next_word_};
    const Words words = words_of(block);
    next_word_ += static_cast<std::uint32_t>(words.size());
    queue().copy(block.buffer.data(), words.data(), size);
    queue().synchronize();
    return block;
  }
  Words read(const void* block, std::size_t size) {
    Words words(size / sizeof(std::uint32_t), 1);
    queue().copy(words.data(), block, size);
    queue().synchronize();
    return words;
  }
  bool is_intact(const Filled& block) {
    return read(block.buffer.data(), block.buffer.size()) == words_of(block);
  }
  bool is_all(std::uint32_t value, const void* block, std::size_t size) {
    return read(block, size) == Words(size / sizeof(value), value);
  }
  /// Another user takes the memory that a pause has given back.
  void overwrite(std::size_t size) {
    const Pool other = open();
    {
      const Buffer junk(other, size, queue());
      queue().fill(junk.data<std::uint32_t>(), 0xBADBAD, size / sizeof(std::uint32_t));
    }
    queue().synchronize();
    other.trim();
  }
  std::vector<Filled> make_all_sorts(const Pool& pool) {
    std::vector<Filled> blocks;
    for (const std::size_t size : {std::size_t{4}, 3 * kKibibyte, 40 * kKibibyte, kMebibyte + 4,
                                   3 * kMebibyte, 12 * kMebibyte + 256}) {
      for (int count = 0; count < 3; ++count) blocks.push_back(make(pool, size));
      blocks.erase(blocks.end() - 2);
    }
    return blocks;
  }

 private:
  std::optional<Queue> queue_;
  std::uint32_t next_word_ = 1;
};

}  // namespace streampool::test
