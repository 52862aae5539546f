#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/busy/kernels.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {

/// A pool of mapped pages, which the host does not choose by itself.
Pool mapped_pool(const Device& device, const std::string& knobs = {});

/// Whether CUDA's work runs on the CPU, where filling gigabytes would take too long.
inline bool is_on_stand_in() { return std::getenv("CUDA_STAND_IN_VERSION") != nullptr; }

inline std::string knob(const std::string& name, std::size_t bytes) {
  return name + "=" + std::to_string(bytes);
}

inline std::size_t allocated(const Pool& pool) { return pool.stats().allocated_bytes; }
inline std::size_t reserved(const Pool& pool) { return pool.stats().reserved_bytes; }

bool overlap(const void* first, const void* second, std::size_t size);
testing::AssertionResult is_unchanged(const Pool& pool, const PoolStats& before);
std::string stderr_of(const std::function<void()>& action);

/// Two queues, and work for them. A test fails if any of its checks finds a wrong byte; on sim,
/// which has no bytes, the work only keeps a queue busy.
class Api : public OnBackend {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// An eighth on the host, whose memory is real and scarce.
  static std::size_t scaled(std::size_t bytes) {
    return GetParam() == Backend::host ? bytes / 8 : bytes;
  }
  static Pool make_pool(const std::string& knobs = {}) { return mapped_pool(device(), knobs); }

  [[nodiscard]] const Queue& a() const { return *a_; }
  [[nodiscard]] const Queue& b() const { return *b_; }

  /// With a pattern that no other fill has.
  Contents fill(const Queue& queue, void* data, std::size_t size);
  Contents fill(const Queue& queue, const Buffer& buffer) {
    return fill(queue, buffer.data(), buffer.size());
  }
  void check(const Queue& queue, const Contents& contents);
  void delay(const Queue& queue, std::chrono::milliseconds duration);
  /// Waits for both queues, and where there are bytes for every other queue too.
  void finish();

  /// Allocates, fills and frees a block, and tells where it was. The stand-in fills at most the
  /// last 128 MiB.
  void* use_and_free(const Pool& pool, std::size_t size, const Queue& queue);
  /// Takes `count` blocks on `a` and frees every other one, so that no hole is larger than `size`.
  std::vector<Buffer> fragment(const Pool& pool, std::size_t count, std::size_t size);

 private:
  std::optional<Queue> a_;
  std::optional<Queue> b_;
  std::unique_ptr<Kernels> kernels_;
  std::uint32_t patterns_ = 0;
  std::uint64_t bytes_to_check_ = 0;
};

}  // namespace streampool::test
