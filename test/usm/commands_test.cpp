// Copies, fills and hints.
#include <algorithm>

#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

using Commands = EveryKind;

TEST_P(Commands, CopyToAndFromEveryKindAndOrdinaryMemory) {
  const Bytes bytes = noise((100 * kKibibyte) + 1);
  const Buffer own(make_pool(), bytes.size(), a());
  for (const MemoryKind kind : kKinds) {
    const Buffer other(device().default_pool(kind), bytes.size(), a());
    Bytes back(bytes.size());
    a().copy(own.data(), bytes.data(), bytes.size());
    a().copy(other.data(), own.data(), bytes.size());
    a().memset(own.data(), 0, bytes.size());
    a().copy(own.data(), other.data(), bytes.size());
    a().copy(back.data(), own.data(), bytes.size());
    a().synchronize();
    EXPECT_TRUE(!has_bytes() || back == bytes) << to_string(kind);
  }
}

TEST_P(Commands, FillWithAnyPatternAtAnyAddressWithoutBlocking) {
  constexpr std::size_t kRoom = 300 * kKibibyte;
  const Buffer buffer(make_pool(), kRoom, a());
  const Stall stall(a());
  for (const std::size_t period : {1, 2, 3, 4, 8, 12, 16, 256, 1000, 70000}) {
    for (const std::size_t offset : {0, 1}) {
      const std::size_t size = (kRoom - 2) / period * period;
      Bytes pattern = noise(period, period);
      Bytes expected(kRoom, 0xEE);
      for (std::size_t index = 0; index < size; ++index) {
        expected[offset + index] = pattern[index % period];
      }
      a().memset(buffer.data(), 0xEE, kRoom);
      a().fill(at(buffer.data(), offset), pattern.data(), period, size);
      std::ranges::fill(pattern, 0);
      expect_later(a(), buffer.data(), std::move(expected));
    }
  }
  EXPECT_FALSE(stall.is_over());
}

TEST_P(Commands, HintsAreForSharedMemoryAlone) {
  const Buffer buffer(make_pool(), kMebibyte, a());
  const auto prefetch = [&] {
    a().prefetch(buffer.data(), buffer.size());
    a().prefetch(buffer.data(), buffer.size(), Location::device);
  };
  const auto advise = [&] {
    a().advise(buffer.data(), buffer.size(), Advice::prefer_device);
    a().advise(buffer.data(), buffer.size(), Advice::prefer_device, false);
  };
  a().memset(buffer.data(), 4, buffer.size());
  if (kind() == MemoryKind::shared || kind() == MemoryKind::read_only_shared) {
    prefetch();
    advise();
  } else {
    EXPECT_TRUE(is_invalid("wrong kind", prefetch));
    EXPECT_TRUE(is_invalid("wrong kind", advise));
  }
  expect_later(a(), buffer.data(), buffer.size(), 4);
}

using CommandArguments = EveryBackend;

TEST_P(CommandArguments, MayBeTyped) {
  const Buffer buffer(3 * sizeof(double), a());
  a().fill(buffer.data<double>(), 1.5, 3);
  expect_later(a(), buffer.data(), {0, 0, 0,    0,    0, 0, 0xF8, 0x3F, 0, 0, 0,    0,
                                    0, 0, 0xF8, 0x3F, 0, 0, 0,    0,    0, 0, 0xF8, 0x3F});
  EXPECT_TRUE(
      is_invalid("overflow", [&] { a().fill(buffer.data<double>(), 1.5, (SIZE_MAX / 8) + 2); }));
}

TEST_P(CommandArguments, ThatAreWrongAreNamedAndChangeNothing) {
  const Buffer buffer(1024, a());
  void* const data = buffer.data();
  const int pattern = 1;
  a().memset(data, 6, 1024);
  EXPECT_TRUE(is_invalid("destination is null", [&] { a().copy(nullptr, data, 1); }));
  EXPECT_TRUE(is_invalid("source is null", [&] { a().copy(data, nullptr, 1); }));
  EXPECT_TRUE(is_invalid("overlap", [&] { a().copy(at(data, 1), data, 2); }));
  EXPECT_TRUE(is_invalid("overflow", [&] { a().memset(data, 0, SIZE_MAX); }));
  EXPECT_TRUE(is_invalid("not a multiple", [&] { a().fill(data, &pattern, 4, 6); }));
  EXPECT_TRUE(is_invalid("not a multiple", [&] { a().fill(data, &pattern, 0, 4); }));
  EXPECT_TRUE(is_invalid("pattern is null", [&] { a().fill(data, nullptr, 4, 4); }));
  EXPECT_TRUE(
      is_invalid("advice number 99", [&] { a().advise(data, 1, static_cast<Advice>(99)); }));
  a().copy(nullptr, nullptr, 0);
  a().memset(nullptr, 0, 0);
  a().prefetch(nullptr, 0);
  expect_later(a(), data, 1024, 6);
}

TEST_P(CommandArguments, OfAnotherBackendsDeviceAreRefused) {
  const bool is_sim = GetParam() == Backend::sim;
  const Queue foreign{Device(is_sim ? Backend::host : Backend::sim)};
  const Buffer simulated(1024, is_sim ? a() : foreign);
  const Buffer real(1024, is_sim ? foreign : a());
  const Queue& queue = is_sim ? foreign : a();
  EXPECT_TRUE(is_invalid("another device", [&] { queue.copy(real.data(), simulated.data(), 1); }));
  EXPECT_TRUE(is_invalid("another device", [&] { queue.memset(simulated.data(), 0, 1); }));
}

TEST_P(CommandArguments, NativeWorkGetsTheQueuesHandle) {
  void* given = nullptr;
  a().submit_native([&](void* native) { given = native; });
  EXPECT_EQ(given, a().native());
}

TEST_P(CommandArguments, EveryDeviceAnswersTheFiveQueries) {
  for (const MemoryScope scope :
       {MemoryScope::host, MemoryScope::device, MemoryScope::single_shared}) {
    EXPECT_TRUE(device().capabilities(scope).access);
  }
  for (const MemoryScope scope : {MemoryScope::cross_shared, MemoryScope::system}) {
    const MemoryCapabilities found = device().capabilities(scope);
    EXPECT_TRUE(found.access || !(found.atomic || found.concurrent || found.concurrent_atomic));
  }
  EXPECT_TRUE(is_invalid(
      "scope number 5", [&] { std::ignore = device().capabilities(static_cast<MemoryScope>(5)); }));
}

INSTANTIATE_TEST_SUITE_P(, Commands, every_kind(), EveryKind::name);
INSTANTIATE_TEST_SUITE_P(, CommandArguments, every_backend(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
