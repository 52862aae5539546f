#include "test/cuda_stand_in/driver/storage.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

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

/// In one sparse file for the whole process.
Place make_place(std::size_t size, int device) {
  static const int file = memfd_create("cuda_stand_in", MFD_CLOEXEC);
  static std::size_t end = 0;
  end += size;
  require(ftruncate(file, static_cast<off_t>(end)) == 0, CUDA_ERROR_OPERATING_SYSTEM);
  return {getpid(), file, end - size, size, machine_ordinal(device)};
}

bool map_file(Address address, int file, const Place& place) {
  return mmap(to_pointer(address), place.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
              static_cast<off_t>(place.position)) != MAP_FAILED;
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
  if (std::getenv("CUDA_STAND_IN_SHARES") != nullptr) {
    place_ = make_place(range_.size(), *device);
    require(map_file(base(), place_->file, *place_), CUDA_ERROR_OUT_OF_MEMORY);
  } else {
    first_touches_ = std::vector<std::once_flag>(round_up(size, kGranule) / kGranule);
  }
  used_bytes[*device] += range_.size();
}

Storage::Storage(const Place& place) : range_(place.size, kHostPage) {
  const std::string path =
      "/proc/" + std::to_string(place.process) + "/fd/" + std::to_string(place.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  require(file >= 0);
  const bool is_mapped = map_file(base(), file, place);
  close(file);
  require(is_mapped, CUDA_ERROR_OUT_OF_MEMORY);
}

Storage::~Storage() {
  if (device_) used_bytes[*device_] -= size();
  if (place_ && !is_shared_) madvise(to_pointer(base()), size(), MADV_REMOVE);
}

std::optional<Place> Storage::share() {
  is_shared_ = true;
  return place_;
}

std::size_t Storage::free_bytes(int device) { return kDeviceBytes - used_bytes[device]; }

std::byte* Storage::at(std::size_t offset) {
  if (!first_touches_.empty()) {
    const std::size_t start = offset - offset % kGranule;
    std::call_once(first_touches_[offset / kGranule], [&] {
      std::memset(to_pointer(base() + start), kJunk, std::min(kGranule, size() - start));
    });
  }
  return static_cast<std::byte*>(to_pointer(base() + offset));
}

}  // namespace streampool::stand_in
