// These tests call the driver directly, and hold for the real one as for the stand-in.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "backends/cuda/driver.hpp"

/// A function that the backend has no use for.
#define CUDA(name, version) cu().require<PFN_##name##_v##version>(#name, version)

namespace streampool::test {

inline constexpr std::size_t kSize = std::size_t{2} << 20;

inline const cuda::Driver& cu() { return cuda::Driver::get(); }
inline void must(CUresult result) { cu().check(result, "the test's own call"); }
inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

/// A new context of device 0 is current, and has a stream. Destroying it frees what a test took.
class DriverTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static int device_count();
  /// It becomes current, and goes when the test ends.
  CUcontext push_new_context(int device);
  static CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
  static CUevent make_event();
  static CUdeviceptr allocate();
  static void* allocate_pinned();
  static void submit(CUstream stream, std::function<void()> task);

  /// The kernel of the busy tests, in the current context. It checks if there is a tally.
  static CUfunction load_visit();
  static CUresult launch_visit(CUfunction visit, CUstream stream, CUdeviceptr data,
                               std::uint64_t size, std::uint64_t pattern, CUdeviceptr tally = 0);

  /// A range of two granules, with nothing mapped.
  static CUdeviceptr reserve();
  static CUmemGenericAllocationHandle create_page(std::size_t size = kSize);
  static CUresult set_access(CUdeviceptr address, CUmemAccess_flags flags, int device = 0);

  CUcontext context = nullptr;
  CUstream stream = nullptr;

 private:
  std::vector<CUcontext> contexts_;
};

}  // namespace streampool::test
