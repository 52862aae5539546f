#include "test/cuda_stand_in/driver/pattern.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "test/cuda_stand_in/driver/driver.hpp"

namespace streampool::stand_in {
namespace {

constexpr std::uint64_t kFactor = 0x1E3779B97F4A7C15;
constexpr int kLowBits = 56;
constexpr std::uint64_t kLowMask = (std::uint64_t{1} << kLowBits) - 1;
constexpr std::size_t kRunLength = 512;

using Run = std::array<std::uint8_t, kRunLength>;

/// Tests move tens of GiB, so the bytes come from a table. Those of a run are the top byte of its
/// first product, plus a shape that depends on the low bits only through which sums carry. Each
/// byte carries from one threshold on, so there are as many shapes as bytes.
class Runs {
 public:
  Runs() {
    for (std::size_t index = 0; index < kRunLength; ++index) {
      thresholds_[index] = -(index * kFactor) & kLowMask;
    }
    std::ranges::sort(thresholds_);
    for (std::size_t shape = 0; shape < kRunLength; ++shape) {
      for (std::size_t index = 0; index < kRunLength; ++index) {
        shapes_[shape][index] = (thresholds_[shape] + index * kFactor) >> kLowBits;
      }
    }
  }

  [[nodiscard]] Run at(std::uint64_t position) const {
    const std::uint64_t product = position * kFactor;
    std::size_t shape = 0;
    for (std::size_t step = kRunLength / 2; step != 0; step /= 2) {
      shape += thresholds_[shape + step] <= (product & kLowMask) ? step : 0;
    }
    const auto top = static_cast<std::uint8_t>(product >> kLowBits);
    Run run;
    for (std::size_t index = 0; index < kRunLength; ++index) {
      run[index] = shapes_[shape][index] + top;
    }
    return run;
  }

 private:
  std::array<std::uint64_t, kRunLength> thresholds_{};
  std::array<Run, kRunLength> shapes_{};
};

template <typename Byte, typename Visit>
void for_each_run(std::span<Byte> bytes, std::uint64_t position, const Visit& visit) {
  const Runs& runs = immortal<Runs>();
  for (std::size_t done = 0; done < bytes.size(); done += kRunLength) {
    visit(bytes.subspan(done, std::min(kRunLength, bytes.size() - done)), runs.at(position + done));
  }
}

}  // namespace

void write_pattern(std::span<std::byte> bytes, std::uint64_t position) {
  for_each_run(bytes, position, [](std::span<std::byte> part, const Run& run) {
    std::memcpy(part.data(), run.data(), part.size());
  });
}

std::uint64_t count_wrong_bytes(std::span<const std::byte> bytes, std::uint64_t position) {
  std::uint64_t wrong = 0;
  for_each_run(bytes, position, [&](std::span<const std::byte> part, const Run& run) {
    if (std::memcmp(part.data(), run.data(), part.size()) == 0) return;
    for (std::size_t index = 0; index < part.size(); ++index) {
      wrong += part[index] != std::byte{run[index]} ? 1 : 0;
    }
  });
  return wrong;
}

}  // namespace streampool::stand_in
