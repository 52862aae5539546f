#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>

#include "streampool/device.hpp"
#include "test/busy/allocator.hpp"
#include "test/busy/churn.hpp"
#include "test/busy/kernels.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {

struct Outcome {
  ChurnCounts counts;
  std::uint64_t wrong_bytes = 0;
};

/// One scenario for CUDA and the host. `--gtest_random_seed=N` gives it other random work.
class Busy : public OnBackend {
 protected:
  void SetUp() override;

  /// The scripted races, then the random work. Expects that it was as hard as it is meant to be.
  Outcome run(Allocator& allocator);
  /// Also expects that no byte was wrong, and that all memory goes back.
  void expect_intact(Allocator& allocator);

  Workload workload;
  bool may_run_out = false;
  std::unique_ptr<Kernels> kernels;
};

}  // namespace streampool::test
