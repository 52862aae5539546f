#include "backends/sim/sim_backend.hpp"

#include <fmt/core.h>

#include "pool/failure.hpp"

namespace streampool::sim {
namespace {

constexpr int kDeviceCount = 2;

}  // namespace

engine::Probe probe() { return {kDeviceCount, "simulated: addresses without bytes"}; }

std::unique_ptr<engine::Backend> open(int ordinal) {
  if (ordinal < 0 || ordinal >= kDeviceCount) {
    throw engine::Failure(
        engine::Failure::Cause::kInvalidArgument,
        fmt::format("there is no simulated device {}: there are {}", ordinal, kDeviceCount));
  }
  return std::make_unique<Device>(Hardware{}, ordinal);
}

}  // namespace streampool::sim
