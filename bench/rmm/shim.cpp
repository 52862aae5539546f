// RMM's pool, or with RMM_RESOURCE=arena its arena, each with the defaults and over cudaMalloc.
#include "src/bench/shim.hpp"

#include <cstdlib>
#include <optional>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <string_view>

namespace {

using streampool::bench::must_succeed;
using streampool::bench::succeeds;

constexpr std::size_t kAlignment = rmm::CUDA_ALLOCATION_ALIGNMENT;

std::optional<rmm::mr::pool_memory_resource> pool;
std::optional<rmm::mr::arena_memory_resource> arena;

}  // namespace

bool shim_start(int device) noexcept {
  return succeeds([device] { RMM_CUDA_TRY(cudaSetDevice(device)); });
}

bool shim_open() noexcept {
  const char* const resource = std::getenv("RMM_RESOURCE");
  return succeeds([resource] {
    if (resource != nullptr && std::string_view(resource) == "arena") {
      arena.emplace(rmm::mr::cuda_memory_resource());
    } else {
      pool.emplace(rmm::mr::cuda_memory_resource(), 0);
    }
  });
}

void shim_close() noexcept {
  pool.reset();
  arena.reset();
}

void* shim_allocate(std::size_t size, CUstream_st* stream) noexcept {
  void* block = nullptr;
  succeeds([&] {
    block = arena ? arena->allocate(stream, size, kAlignment)
                  : pool.value().allocate(stream, size, kAlignment);
  });
  return block;
}

void shim_deallocate(void* block, std::size_t size, CUstream_st* stream,
                     bool /*crosses_streams*/) noexcept {
  must_succeed([&] {
    arena ? arena->deallocate(stream, block, size, kAlignment)
          : pool.value().deallocate(stream, block, size, kAlignment);
  });
}
