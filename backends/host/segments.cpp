#include "backends/host/segments.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "backends/host/os.hpp"
#include "backends/system_memory.hpp"

namespace streampool::host {
namespace {

/// Lets the kernel use huge pages throughout a segment.
constexpr std::size_t kSegmentAlignment = 2 * engine::kMiB;

bool is_small(std::size_t size) { return size < kSegmentAlignment; }

std::size_t in_whole_pages(std::size_t size) { return engine::round_up(size, system_page_size()); }

std::optional<Address> to_address(void* memory) {
  return memory != nullptr ? std::optional(reinterpret_cast<Address>(memory)) : std::nullopt;
}

}  // namespace

Segments::Segments(const char* jemalloc_file) : machine_bytes_(system_memory().total_bytes) {
  try {
    const JemallocArena& arena = arena_.emplace(jemalloc_file);
    description_ = "segments from a private arena of jemalloc " + std::string(arena.version());
  } catch (const Failure& failure) {
    description_ = std::string("segments from mmap, as jemalloc is unavailable: ") + failure.what();
  }
}

std::optional<Address> Segments::allocate(std::size_t size) {
  // jemalloc overcommits without bound, and the process would be killed on touching the segment.
  if (size > machine_bytes_) {
    return std::nullopt;
  }
  const std::size_t alignment = is_small(size) ? engine::kMinAlignment : kSegmentAlignment;
  if (arena_) {
    return to_address(arena_->allocate(size, alignment));
  }
  if (is_small(size)) {
    return to_address(std::aligned_alloc(alignment, size));
  }
  return map_anonymous(in_whole_pages(size), alignment, PROT_READ | PROT_WRITE, 0);
}

void Segments::deallocate(Extent memory) {
  if (arena_) {
    arena_->deallocate(to_pointer(memory.address));
  } else if (is_small(memory.size)) {
    std::free(to_pointer(memory.address));
  } else {
    unmap_addresses({memory.address, in_whole_pages(memory.size)});
  }
}

engine::MemoryInfo Segments::info() { return system_memory(); }

}  // namespace streampool::host
