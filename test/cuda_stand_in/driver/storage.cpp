#include "test/cuda_stand_in/driver/storage.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "test/cuda_stand_in/driver/driver.hpp"

namespace streampool::stand_in {
namespace {

constexpr std::size_t kAddressSpace = std::size_t{1} << 47;
constexpr int kJunk = 0xA5;

/// Atomic, since running work may hold the last reference to a Storage.
std::array<std::atomic<std::size_t>, kDeviceCount> used_bytes;

void* to_pointer(Address address) { return reinterpret_cast<void*>(address); }

Address map_nothing(Address hint, std::size_t size) {
  void* const mapped =
      mmap(to_pointer(hint), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(mapped != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return reinterpret_cast<Address>(mapped);
}

}  // namespace

Reservation::Reservation(std::size_t size, std::size_t alignment, Address hint)
    : size_(round_up(size, kHostPage)) {
  require(size < kAddressSpace && alignment < kAddressSpace, CUDA_ERROR_OUT_OF_MEMORY);
  if (hint != 0 && hint % alignment == 0) {
    base_ = map_nothing(hint, size_);
    if (base_ == hint) return;
    munmap(to_pointer(base_), size_);
  }
  const Address start = map_nothing(0, size_ + alignment);
  base_ = round_up(start, alignment);
  if (base_ != start) munmap(to_pointer(start), base_ - start);
  munmap(to_pointer(base_ + size_), start + alignment - base_);
}

Reservation::~Reservation() { munmap(to_pointer(base_), size_); }

Storage::Storage(std::size_t size, std::optional<int> device)
    : range_(size, size >= kGranule ? kGranule : kHostPage), device_(device) {
  require(!device || range_.size() <= free_bytes(*device), CUDA_ERROR_OUT_OF_MEMORY);
  require(mprotect(to_pointer(base()), range_.size(), PROT_READ | PROT_WRITE) == 0,
          CUDA_ERROR_OUT_OF_MEMORY);
  madvise(to_pointer(base()), range_.size(), MADV_HUGEPAGE);  // Only for speed.
  if (!device) return;
  first_touches_ = std::vector<std::once_flag>(round_up(size, kGranule) / kGranule);
  used_bytes[*device] += range_.size();
}

Storage::~Storage() {
  if (device_) used_bytes[*device_] -= size();
}

std::size_t Storage::free_bytes(int device) { return kDeviceBytes - used_bytes[device]; }

std::byte* Storage::at(std::size_t offset) {
  if (device_) {
    const std::size_t start = offset - offset % kGranule;
    std::call_once(first_touches_[offset / kGranule], [&] {
      std::memset(to_pointer(base() + start), kJunk, std::min(kGranule, size() - start));
    });
  }
  return static_cast<std::byte*>(to_pointer(base() + offset));
}

}  // namespace streampool::stand_in
