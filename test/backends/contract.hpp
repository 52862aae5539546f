// The fixture for what every backend owes the engine.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <vector>

#include "pool/provider/backend.hpp"
#include "test/backends/contract_device.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {

struct BackendCase {
  const char* name;
  engine::Probe (*probe)();
  std::unique_ptr<engine::Backend> (*open)(int ordinal);
  bool has_bytes = true;
};

inline void PrintTo(const BackendCase& backend, std::ostream* out) { *out << backend.name; }

/// Opens device 0, or skips the test where there is none.
///
/// While a queue is stalled, a test must not free plain memory, copy ordinary memory, or wait for a
/// host task of another queue: on CUDA each of these may wait for the stalled one.
class Contract : public testing::TestWithParam<BackendCase> {
 protected:
  void SetUp() override;
  void TearDown() override { device_.reset(); }

  ContractDevice& device() { return *device_; }
  engine::Backend& backend() { return device_->backend(); }
  engine::QueueProvider& queues() { return backend().queues(); }
  engine::CommandProvider& commands() { return *backend().commands(); }

  bool has_bytes() { return device_->has_bytes(); }
  void store(engine::Address at, std::uint64_t value);
  std::uint64_t load(engine::Address at);

  /// Holds a queue of device 0 at the gate, after which it sets `passed_gate`.
  void stall(engine::QueueHandle queue, const Gate& gate);

  std::shared_ptr<std::atomic<bool>> passed_gate = std::make_shared<std::atomic<bool>>(false);

 private:
  std::optional<ContractDevice> device_;
};

/// Also skips the test where the backend has no commands.
class ContractWithCommands : public Contract {
 protected:
  void SetUp() override;
};

std::vector<BackendCase> all_backends();

}  // namespace streampool::test
