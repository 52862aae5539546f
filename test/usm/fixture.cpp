#include "test/usm/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <random>
#include <utility>

namespace streampool::test {

Bytes noise(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(size);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
  return bytes;
}

void TwoQueues::open(Backend backend) {
  unsetenv("STREAMPOOL_CONF");
  // So that Level Zero's shared memory is pooled, as the other kinds are.
  if (backend == Backend::level_zero) setenv("STREAMPOOL_CONF", "pooling=true", 1);
  need_device(backend);
  if (IsSkipped()) return;
  a_.emplace(Device(backend));
  b_.emplace(Device(backend));
}

void TwoQueues::finish() const {
  a().synchronize();
  b().synchronize();
}

void TwoQueues::expect_later(const Queue& queue, const void* memory, Bytes expected) {
  Buffer found(queue.device().default_pool(MemoryKind::host), expected.size(), queue);
  queue.copy(found.data(), memory, expected.size());
  expectations_.push_back({std::move(found), queue.record(), std::move(expected)});
}

void TwoQueues::TearDown() {
  if (!b_) return;
  for (const auto& [found, copied, expected] : expectations_) {
    copied.synchronize();
    if (!has_bytes()) continue;
    const auto [wanted, got] =
        std::mismatch(expected.begin(), expected.end(), found.data<std::uint8_t>());
    EXPECT_TRUE(wanted == expected.end())
        << "byte " << wanted - expected.begin() << " of " << expected.size() << " is " << +*got
        << ", not " << +*wanted;
  }
  expectations_.clear();
  finish();
}

std::string EveryKind::name(const testing::TestParamInfo<ParamType>& info) {
  const auto [backend, kind] = info.param;
  return std::string(to_string(backend)) + "_" + std::string(to_string(kind));
}

}  // namespace streampool::test
