// Addresses and bytes, from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace streampool::stand_in {

using Address = std::uintptr_t;

inline constexpr std::size_t kHostPage = 4096;
inline constexpr std::size_t kGranule = std::size_t{2} << 20;
inline constexpr std::size_t kDeviceBytes = std::size_t{16} << 30;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// Addresses that nothing else in the process gets, and that the host cannot touch.
class Reservation {
 public:
  /// Refuses with CUDA_ERROR_OUT_OF_MEMORY.
  Reservation(std::size_t size, std::size_t alignment, Address hint = 0);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  [[nodiscard]] Address base() const { return base_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  Address base_ = 0;
  std::size_t size_;
};

/// Where a device's bytes lie in a file, for another process to find them.
struct Place {
  int process = 0;
  int file = -1;
  std::size_t position = 0;
  std::size_t size = 0;
  /// As `machine_ordinal` gives it.
  int device = 0;
};

/// Bytes, which cost the host nothing until they are touched.
class Storage {
 public:
  /// Counts against the memory of `device`, if there is one. Refuses as Reservation does.
  Storage(std::size_t size, std::optional<int> device);
  /// Another process's, which count against that one's device.
  explicit Storage(const Place& place);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  static std::size_t free_bytes(int device);

  [[nodiscard]] Address base() const { return range_.base(); }
  [[nodiscard]] std::size_t size() const { return range_.size(); }
  /// Valid to the end of the granule. A device's memory starts as junk, not zeros, unless it can be
  /// shared. Needs no lock.
  std::byte* at(std::size_t offset);
  /// Empty unless CUDA_STAND_IN_SHARES is set: memory in a file is slower. The bytes then stay for
  /// as long as this process or an importer does.
  std::optional<Place> share();

 private:
  const Reservation range_;
  const std::optional<int> device_;
  std::vector<std::once_flag> first_touches_;
  std::optional<Place> place_;
  bool is_shared_ = false;
};

}  // namespace streampool::stand_in
