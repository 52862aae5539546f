#include "backends/host/slabs.hpp"

#include <sys/mman.h>

#include "backends/host/os.hpp"
#include "backends/host/system_memory.hpp"
#include "pool/failure.hpp"

namespace streampool::host {
namespace {

/// Lets the kernel use huge pages throughout a slab.
constexpr std::size_t kSlabAlignment = 2 * engine::kMiB;

}  // namespace

Slabs::Slabs(const char* jemalloc_file) : machine_bytes_(system_memory().total_bytes) {
  try {
    const JemallocArena& arena = arena_.emplace(jemalloc_file);
    description_ = "slabs from a private arena of jemalloc " + arena.version();
  } catch (const engine::Failure& failure) {
    description_ = std::string("slabs from mmap, as jemalloc is unavailable: ") + failure.what();
  }
}

std::optional<engine::Address> Slabs::allocate(std::size_t size) {
  // jemalloc overcommits without bound, and the process would be killed on touching the slab.
  if (size > machine_bytes_) {
    return std::nullopt;
  }
  if (!arena_) {
    return map_anonymous(size, kSlabAlignment, PROT_READ | PROT_WRITE, 0);
  }
  if (void* memory = arena_->allocate(size, kSlabAlignment); memory != nullptr) {
    return reinterpret_cast<engine::Address>(memory);
  }
  return std::nullopt;
}

void Slabs::deallocate(engine::Extent memory) {
  if (arena_) {
    arena_->deallocate(to_pointer(memory.address));
  } else {
    unmap_addresses(memory);
  }
}

engine::MemoryInfo Slabs::info() { return system_memory(); }

}  // namespace streampool::host
