#include "test/cuda_stand_in/fixture.hpp"

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "pool/base/failure.hpp"
#include "test/busy/kernels_ptx.hpp"

namespace streampool::test {

void DriverTest::SetUp() {
  try {
    cu();
  } catch (const engine::Failure& failure) {
    GTEST_SKIP() << "no cuda device: " << failure.what();
  }
  context = push_new_context(0);
  stream = make_stream();
}

void DriverTest::TearDown() {
  for (; !contexts_.empty(); contexts_.pop_back()) {
    EXPECT_EQ(CUDA(cuCtxDestroy, 4000)(contexts_.back()), CUDA_SUCCESS);
  }
}

int DriverTest::device_count() {
  int count = 0;
  must(cu().device_get_count(&count));
  return count;
}

CUcontext DriverTest::push_new_context(int device) {
  CUcontext created = nullptr;
  must(CUDA(cuCtxCreate, 3020)(&created, 0, device));
  return contexts_.emplace_back(created);
}

CUstream DriverTest::make_stream(unsigned flags) {
  CUstream created = nullptr;
  must(cu().stream_create(&created, flags));
  return created;
}

CUevent DriverTest::make_event() {
  CUevent event = nullptr;
  must(cu().event_create(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUdeviceptr DriverTest::allocate() {
  CUdeviceptr address = 0;
  must(cu().mem_alloc(&address, kSize));
  return address;
}

void* DriverTest::allocate_pinned() {
  void* pointer = nullptr;
  must(cu().mem_host_alloc(&pointer, kSize, CU_MEMHOSTALLOC_PORTABLE));
  return pointer;
}

void DriverTest::submit(CUstream stream, std::function<void()> task) {
  using Task = std::function<void()>;
  const auto run = [](void* owned) { (*std::unique_ptr<Task>(static_cast<Task*>(owned)))(); };
  must(cu().launch_host_func(stream, run, new Task(std::move(task))));
}

CUfunction DriverTest::load_visit() {
  CUmodule module = nullptr;
  must(CUDA(cuModuleLoadData, 2000)(&module, (std::string(kPlainHeadPtx) + kKernelsPtx).c_str()));
  CUfunction visit = nullptr;
  must(CUDA(cuModuleGetFunction, 2000)(&visit, module, "visit"));
  // The first launch loads the kernel, which may wait for a stream that a test has stalled.
  must(launch_visit(visit, nullptr, 0, 0, 0));
  must(cu().ctx_synchronize());
  return visit;
}

CUresult DriverTest::launch_visit(CUfunction visit, CUstream stream, CUdeviceptr data,
                                  std::uint64_t size, std::uint64_t pattern, CUdeviceptr tally) {
  std::array<void*, 4> arguments{&data, &size, &pattern, &tally};
  return CUDA(cuLaunchKernel, 4000)(visit, 16, 1, 1, 256, 1, 1, 0, stream, arguments.data(),
                                    nullptr);
}

CUdeviceptr DriverTest::reserve() {
  CUdeviceptr range = 0;
  must(cu().mem_address_reserve(&range, 2 * kSize, 0, 0, 0));
  return range;
}

CUmemGenericAllocationHandle DriverTest::create_page(std::size_t size) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle page = 0;
  must(cu().mem_create(&page, size, &properties, 0));
  return page;
}

CUresult DriverTest::set_access(CUdeviceptr address, CUmemAccess_flags flags, int device) {
  const CUmemAccessDesc wish{{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags};
  return cu().mem_set_access(address, kSize, &wish, 1);
}

}  // namespace streampool::test
