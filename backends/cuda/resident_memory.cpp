#include "backends/cuda/resident_memory.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>
#include <vector>

namespace streampool::cuda {
namespace {

constexpr std::size_t kHugePage = 2 * engine::kMiB;
/// A thread has to zero this much to be worth starting.
constexpr std::size_t kLeastForThread = 8 * engine::kMiB;
constexpr std::size_t kMostThreads = 16;
constexpr std::size_t kLargestSlice = 64 * engine::kMiB;

// MADV_POPULATE_WRITE of Linux 5.14 and MADV_COLLAPSE of 6.1, which older headers lack.
constexpr int kPopulate = 23;
constexpr int kCollapse = 25;

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

bool advise(Extent memory, int advice) {
  return madvise(std::bit_cast<void*>(memory.address), memory.size, advice) == 0;
}

// A private mapping would not do. At a fork the kernel copies all its locked pages, or if it is
// older, moves the parent off the pages that the device knows.
std::optional<Address> map_shared_on_huge_boundary(std::size_t size) {
  void* const room = mmap(nullptr, size + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return std::nullopt;
  const Extent padded{std::bit_cast<Address>(room), size + kHugePage};
  const Extent memory{engine::round_up(padded.address, kHugePage), size};
  if (mmap(std::bit_cast<void*>(memory.address), size, PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    unmap_resident(padded);
    return std::nullopt;
  }
  unmap_resident({padded.address, memory.address - padded.address});
  unmap_resident({memory.end(), padded.end() - memory.end()});
  return memory.address;
}

void touch_every(std::size_t stride, Extent memory) {
  for (Address address = memory.address; address < memory.end(); address += stride) {
    *std::bit_cast<volatile char*>(address) = 0;
  }
}

bool make_resident(Extent memory) {
  // Most systems give shared memory huge pages only by a collapse, which needs one page of each.
  touch_every(kHugePage, memory);
  advise(memory, kCollapse);
  if (advise(memory, kPopulate)) return true;
  if (errno == ENOMEM || errno == EFAULT) return false;
  touch_every(page_size(), memory);
  return true;
}

/// Hands out the slices of some memory to the threads that touch it.
class Slices {
 public:
  Slices(Extent memory, std::size_t threads)
      : memory_(memory),
        slice_size_(std::min(engine::round_up(memory.size / threads, kHugePage), kLargestSlice)) {}

  /// False once there is nothing more to do.
  bool touch_next() {
    const std::size_t offset = taken_.fetch_add(slice_size_);
    if (offset >= memory_.size || has_failed_) return false;
    const Extent slice{memory_.address + offset, std::min(slice_size_, memory_.size - offset)};
    if (!make_resident(slice)) fail();
    return true;
  }

  [[nodiscard]] std::size_t bytes_left() const {
    return engine::less_or_zero(memory_.size, taken_.load());
  }
  void fail() { has_failed_ = true; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  const Extent memory_;
  const std::size_t slice_size_;
  std::atomic<std::size_t> taken_ = 0;
  std::atomic<bool> has_failed_ = false;
};

std::vector<std::jthread> start_helpers(std::size_t count, Slices& slices) {
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const ScopeGuard masking([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() < count) {
      helpers.emplace_back([&slices] {
        while (slices.touch_next()) {
        }
      });
    }
  } catch (const std::system_error&) {
    // Those that did start, and the caller, take all the slices.
  }
  return helpers;
}

bool touch_in_parallel(Extent memory, std::size_t cpus,
                       const std::function<std::size_t()>& free_bytes) {
  const std::size_t threads =
      std::clamp<std::size_t>(std::min(cpus, memory.size / kLeastForThread), 1, kMostThreads);
  Slices slices(memory, threads);
  std::vector<std::jthread> helpers = start_helpers(threads - 1, slices);
  while (slices.touch_next() && slices.bytes_left() != 0) {
    // In this order, a slice that a helper takes meanwhile is not counted twice.
    const std::size_t room = free_bytes();
    if (slices.bytes_left() > room) slices.fail();
  }
  helpers.clear();
  return !slices.has_failed();
}

}  // namespace

std::optional<Address> map_resident(std::size_t size, std::size_t cpus,
                                    const std::function<std::size_t()>& free_bytes) {
  if (size > free_bytes()) return std::nullopt;
  const std::size_t whole_pages = engine::round_up(size, page_size());
  const std::optional<Address> start = map_shared_on_huge_boundary(whole_pages);
  if (!start) return std::nullopt;
  const Extent memory{*start, whole_pages};
  ScopeGuard mapping([&] { unmap_resident(memory); });
  advise(memory, MADV_HUGEPAGE);
  if (!touch_in_parallel(memory, cpus, free_bytes)) return std::nullopt;
  mapping.dismiss();
  return start;
}

void unmap_resident(Extent memory) noexcept {
  if (memory.size != 0) munmap(std::bit_cast<void*>(memory.address), memory.size);
}

}  // namespace streampool::cuda
