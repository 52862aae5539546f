// A graph capture as a program makes it, on CUDA or on the simulated device.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <memory>

#include "backends/cuda/driver.hpp"
#include "backends/sim/sim_backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_state.hpp"
#include "streampool/streampool.hpp"
#include "test/support/current_context.hpp"

// Not through STREAMPOOL_CUDA_FUNCTION, before which cuda.h would rename some.
#define CUDA_CALL(name, version) \
  cuda::Driver::get().require<PFN_##name##_v##version>(#name, version)

namespace streampool::test {

inline sim::Captures& simulated_captures(const Device& device) {
  return *dynamic_cast<sim::Device&>(detail::Access::state(device)->backend()).captures();
}

class Recording {
 public:
  /// Begins, in global mode.
  Recording(const Device& device, void* stream) : device_(device), stream_(stream) {
    if (is_simulated()) {
      simulated_captures(device_).begin(handle());
      return;
    }
    const CurrentContext current(device_.native());
    EXPECT_EQ(CUDA_CALL(cuStreamBeginCapture, 10010)(cuda_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
  }
  explicit Recording(const Queue& queue) : Recording(queue.device(), queue.native()) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    if (!has_ended_) end();
    drop();
  }

  void invalidate() {
    if (is_simulated()) return simulated_captures(device_).invalidate(handle());
    const CurrentContext current(device_.native());
    EXPECT_NE(CUDA_CALL(cuStreamQuery, 2000)(cuda_stream()), CUDA_SUCCESS);
  }

  /// Whether the capture was valid. On CUDA only the executable graph is kept.
  bool end() {
    has_ended_ = true;
    if (is_simulated()) {
      simulated_ = simulated_captures(device_).end(handle());
      return simulated_ != nullptr;
    }
    const CurrentContext current(device_.native());
    CUgraph graph = nullptr;
    if (CUDA_CALL(cuStreamEndCapture, 10000)(cuda_stream(), &graph) != CUDA_SUCCESS) return false;
    EXPECT_EQ(CUDA_CALL(cuGraphInstantiateWithFlags, 11040)(&executable_, graph, 0), CUDA_SUCCESS);
    EXPECT_EQ(CUDA_CALL(cuGraphDestroy, 10000)(graph), CUDA_SUCCESS);
    return true;
  }

  void launch(const Queue& queue) {
    if (is_simulated()) {
      queue.submit([graph = simulated_] {
        for (const auto& node : graph->nodes()) node->task();
      });
      return;
    }
    const CurrentContext current(device_.native());
    EXPECT_EQ(CUDA_CALL(cuGraphLaunch, 10000)(executable_, static_cast<CUstream>(queue.native())),
              CUDA_SUCCESS);
  }

  void drop() {
    simulated_.reset();
    if (executable_ == nullptr) return;
    const CurrentContext current(device_.native());
    EXPECT_EQ(CUDA_CALL(cuGraphExecDestroy, 10000)(executable_), CUDA_SUCCESS);
    executable_ = nullptr;
  }

  [[nodiscard]] const sim::Graph& simulated() const { return *simulated_; }

 private:
  [[nodiscard]] bool is_simulated() const { return device_.backend() == Backend::sim; }
  [[nodiscard]] engine::QueueHandle handle() const {
    return std::bit_cast<engine::QueueHandle>(stream_);
  }
  [[nodiscard]] CUstream cuda_stream() const { return static_cast<CUstream>(stream_); }

  Device device_;
  void* stream_;
  bool has_ended_ = false;
  std::shared_ptr<sim::Graph> simulated_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace streampool::test
