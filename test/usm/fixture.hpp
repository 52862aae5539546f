// The fixtures of the suite that runs the public API on every backend and kind of memory.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {

using Bytes = std::vector<std::uint8_t>;

inline constexpr std::array kKinds{MemoryKind::device, MemoryKind::host, MemoryKind::write_combined,
                                   MemoryKind::shared, MemoryKind::read_only_shared};
inline constexpr std::array kBackends{Backend::host, Backend::sim, Backend::cuda,
                                      Backend::level_zero};

inline void* at(void* base, std::size_t offset) { return static_cast<std::byte*>(base) + offset; }
inline bool overlap(void* one, void* other, std::size_t size) {
  return one < at(other, size) && other < at(one, size);
}
/// Bytes that no shift repeats.
Bytes noise(std::size_t size, unsigned seed = 1);

/// Device 0 of a backend and two queues. Skips the test where there is no device.
class TwoQueues : public testing::Test {
 protected:
  void open(Backend backend);
  void TearDown() override;

  [[nodiscard]] Device device() const { return a().device(); }
  [[nodiscard]] const Queue& a() const { return *a_; }
  [[nodiscard]] const Queue& b() const { return *b_; }
  [[nodiscard]] bool has_bytes() const { return device().backend() != Backend::sim; }
  void finish() const;

  /// At the end of the test, checks what `memory` held at this point of the queue's work. It does
  /// not block. On sim, which has no bytes, only the addresses are checked.
  void expect_later(const Queue& queue, const void* memory, Bytes expected);
  void expect_later(const Queue& queue, const void* memory, std::size_t size, std::uint8_t value) {
    expect_later(queue, memory, Bytes(size, value));
  }

 private:
  struct Expectation {
    Buffer found;
    Event copied;
    Bytes expected;
  };

  std::optional<Queue> a_;
  std::optional<Queue> b_;
  std::vector<Expectation> expectations_;
};

class EveryBackend : public TwoQueues, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override { open(GetParam()); }
};

class EveryKind : public TwoQueues,
                  public testing::WithParamInterface<std::tuple<Backend, MemoryKind>> {
 public:
  static std::string name(const testing::TestParamInfo<ParamType>& info);

 protected:
  void SetUp() override { open(std::get<Backend>(GetParam())); }

  static MemoryKind kind() { return std::get<MemoryKind>(GetParam()); }
  [[nodiscard]] Pool make_pool(const std::string& knobs = {}) const {
    return Pool(device(), kind(), knobs);
  }
};

inline auto every_backend() { return testing::ValuesIn(kBackends); }
inline auto every_kind() { return testing::Combine(every_backend(), testing::ValuesIn(kKinds)); }

}  // namespace streampool::test
