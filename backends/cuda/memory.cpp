#include "backends/cuda/memory.hpp"

namespace streampool::cuda {

std::optional<engine::Address> Memory::allocate(std::size_t size) {
  if (size > engine::kMaxRequest) {
    return std::nullopt;
  }
  CUdeviceptr address = 0;
  const CUresult result = context_.run_relaxed([&] { return driver_.mem_alloc(&address, size); });
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return std::nullopt;
  }
  driver_.check(result, "cuMemAlloc");
  return address;
}

void Memory::deallocate(engine::Extent memory) {
  driver_.check_unless_shut_down(
      context_.run_relaxed([&] { return driver_.mem_free(memory.address); }), "cuMemFree");
}

engine::MemoryInfo Memory::info() {
  engine::MemoryInfo info;
  driver_.check(context_.run_relaxed(
                    [&] { return driver_.mem_get_info(&info.free_bytes, &info.total_bytes); }),
                "cuMemGetInfo");
  return info;
}

}  // namespace streampool::cuda
