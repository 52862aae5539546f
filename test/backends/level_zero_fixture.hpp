#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "backends/level_zero/level_zero_backend.hpp"
#include "backends/level_zero/loader.hpp"
#include "pool/base/failure.hpp"
#include "pool/provider/backend.hpp"
#include "test/level_zero/counts.hpp"
#include "test/level_zero/fault.hpp"

namespace streampool::test {

using engine::Address;
using engine::EventHandle;
using engine::Extent;
using engine::kGiB;
using engine::kMiB;
using engine::MemoryKind;
using engine::QueueHandle;
using Cause = engine::Failure::Cause;

/// Opens device 0 of the test driver, with one queue, and expects that closing it leaves nothing.
class LevelZero : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static ze::Counts counts() { return ze::driver_counts().value(); }
  static ze_driver_handle_t driver();
  static ze_device_handle_t native_device(engine::Backend& backend);

  /// Each of these waits for its work, on a queue of its own.
  static void store(engine::Backend& backend, Extent memory, std::uint8_t value);
  static std::uint8_t load(engine::Backend& backend, Address address);

  engine::QueueProvider& queues() { return backend->queues(); }
  engine::CommandProvider& commands() { return *backend->commands(); }
  engine::PageProvider& pages() { return *backend->pages(); }
  engine::MemoryProvider& memory() { return backend->memory(); }
  Extent allocate(std::size_t size) { return {memory().allocate(size).value(), size}; }

  std::unique_ptr<engine::Backend> backend;
  QueueHandle queue{};
};

// Suites that need a driver that maps, or one of the driver's profiles.
using Mapped = LevelZero;
using OnNewDriver = LevelZero;
using OnIdealDriver = LevelZero;
using OnOldDriver = LevelZero;
using OnBareDriver = LevelZero;

}  // namespace streampool::test
