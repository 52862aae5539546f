#include "test/oracle/faults.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace streampool::oracle {
namespace {

constinit thread_local Faults faults;
constinit std::atomic<std::int64_t> live_count{0};

void* allocate_or_null(std::size_t size, std::size_t alignment) noexcept {
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) != 0) {
    return nullptr;
  }
  live_count.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void* allocate(std::size_t size, std::size_t alignment) {
  void* const memory =
      faults.strikes(Faults::Target::kHostMemory) ? nullptr : allocate_or_null(size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void deallocate(void* memory) noexcept {
  if (memory != nullptr) live_count.fetch_sub(1, std::memory_order_relaxed);
  std::free(memory);
}

}  // namespace

Faults& Faults::of_this_thread() { return faults; }

bool Faults::strikes(Target chance) {
  if (chance != target || !is_in_library) return false;
  if (spared > 0) {
    --spared;
    return false;
  }
  return !std::exchange(has_struck, true) || is_lasting;
}

std::int64_t live_host_allocations() { return live_count; }

}  // namespace streampool::oracle

// NOLINTBEGIN(readability-named-parameter)
void* operator new(std::size_t size) { return streampool::oracle::allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return streampool::oracle::allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return streampool::oracle::allocate_or_null(size, 1);
}
void operator delete(void* memory) noexcept { streampool::oracle::deallocate(memory); }
void operator delete(void* memory, std::size_t) noexcept { streampool::oracle::deallocate(memory); }
void operator delete(void* memory, std::align_val_t) noexcept {
  streampool::oracle::deallocate(memory);
}
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  streampool::oracle::deallocate(memory);
}
// NOLINTEND(readability-named-parameter)
