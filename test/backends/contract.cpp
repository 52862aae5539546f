#include "test/backends/contract.hpp"

#include <cstring>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/custom/custom_backend.hpp"
#include "backends/host/host_backend.hpp"
#include "backends/level_zero/level_zero_backend.hpp"
#include "backends/sim/sim_backend.hpp"
#include "test/custom/test_backend.hpp"

namespace streampool::test {
namespace {

/// Takes the suite down the paths that it has for devices that lack something.
std::unique_ptr<engine::Backend> open_limited_sim(int ordinal) {
  return sim::open_as({.maps_twice = false,
                       .has_shared_memory = false,
                       .can_import = false,
                       .can_access_peers = false,
                       .blocks_to_deallocate = true},
                      ordinal);
}

std::unique_ptr<engine::Backend> open_custom(int ordinal) {
  streampool_backend_ops_t ops = TestBackend::all_ops();
  ops.release = [](void* state) { delete static_cast<TestBackend*>(state); };
  auto backend = std::make_unique<custom::CustomBackend>(ops, new TestBackend(ordinal));
  backend->callbacks().take_state();
  return backend;
}

}  // namespace

std::vector<BackendCase> all_backends() {
  return {
      {"cuda", cuda::probe, cuda::open},
      {"custom", host::probe, open_custom},
      {"host", host::probe, host::open},
      {"level_zero", level_zero::probe, level_zero::open},
      {"sim", sim::probe, sim::open, /*has_bytes=*/false},
      {"limited_sim", sim::probe, open_limited_sim, /*has_bytes=*/false},
  };
}

void Contract::SetUp() {
  if (const engine::Probe probe = GetParam().probe(); probe.device_count == 0) {
    GTEST_SKIP() << "no " << GetParam().name << " device: " << probe.detail;
  }
  device_.emplace(GetParam().open(0), GetParam().has_bytes);
}

void Contract::store(engine::Address at, std::uint64_t value) {
  Bytes bytes(sizeof(value));
  std::memcpy(bytes.data(), &value, sizeof(value));
  device_->write(at, bytes);
}

std::uint64_t Contract::load(engine::Address at) {
  std::uint64_t value = 0;
  std::memcpy(&value, device_->read({at, sizeof(value)}).data(), sizeof(value));
  return value;
}

void Contract::stall(engine::QueueHandle queue, const Gate& gate) {
  *passed_gate = false;
  queues().submit(queue, gate.task());
  queues().submit(queue, [passed = passed_gate] { *passed = true; });
}

void ContractWithCommands::SetUp() {
  Contract::SetUp();
  if (!IsSkipped() && backend().commands() == nullptr) {
    GTEST_SKIP() << "the backend has no commands";
  }
}

}  // namespace streampool::test
