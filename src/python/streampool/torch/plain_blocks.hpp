// The blocks of the warm path, of which a size and a stream tell all. Neither table takes a lock.
#pragma once

#include <c10/cuda/CUDAStream.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "streampool/queue.hpp"

namespace streampool::pytorch {

class Gpu;

/// A number of so many bits, which all of `key` has a part in.
template <int Bits>
std::size_t scatter(std::uint64_t key) {
  constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
  return key * kGoldenRatio >> (64 - Bits);
}

/// A stream that PyTorch never destroys.
struct Home {
  c10::DeviceIndex device = 0;
  cudaStream_t stream = nullptr;
  const Queue* queue = nullptr;
  Gpu* gpu = nullptr;
};

/// None is ever removed.
class Homes {
 public:
  using Id = std::uint16_t;

  [[nodiscard]] std::optional<Id> find(c10::DeviceIndex device, cudaStream_t stream) const {
    const Id id = place_of(device, stream);
    return holds(id, device, stream) ? std::optional(id) : std::nullopt;
  }
  const Home& operator[](Id id) const { return slots_[id].home; }

  /// Needs the allocator's lock. Past some thousand streams it does nothing.
  void add(const Home& home) {
    Slot& slot = slots_[place_of(home.device, home.stream)];
    if (slot.is_filled || count_ == slots_.size() / 2) return;
    slot.home = home;
    slot.is_filled = true;
    ++count_;
  }

 private:
  static constexpr int kBits = 12;
  struct Slot {
    std::atomic<bool> is_filled{false};
    Home home;
  };

  [[nodiscard]] bool holds(Id id, c10::DeviceIndex device, cudaStream_t stream) const {
    const Slot& slot = slots_[id];
    return slot.is_filled && slot.home.stream == stream && slot.home.device == device;
  }
  /// Its own slot, or else the one that it would get.
  [[nodiscard]] Id place_of(c10::DeviceIndex device, cudaStream_t stream) const {
    auto id = static_cast<Id>(scatter<kBits>(reinterpret_cast<std::uintptr_t>(stream) + device));
    while (slots_[id].is_filled && !holds(id, device, stream)) id = (id + 1) % slots_.size();
    return id;
  }

  std::array<Slot, std::size_t{1} << kBits> slots_;
  std::size_t count_ = 0;
};

inline constexpr std::size_t kLargestPlainBlock = (std::size_t{1} << 48) - 1;

struct PlainBlock {
  std::uint64_t requested : 48;
  std::uint64_t home : 16;
};

/// By address. It never grows, and so begins to refuse blocks at some ten thousand.
class PlainBlocks {
 public:
  [[nodiscard]] bool try_add(void* address, PlainBlock block) {
    for (Slot& slot : buckets_[bucket_of(address)].slots) {
      void* expected = nullptr;
      // Claimed first, so that no reader pairs the address with the block before.
      if (slot.address.load(std::memory_order_relaxed) != nullptr ||
          !slot.address.compare_exchange_strong(expected, &slot, std::memory_order_acquire)) {
        continue;
      }
      slot.block.store(block, std::memory_order_relaxed);
      slot.address.store(address, std::memory_order_release);
      return true;
    }
    return false;
  }

  // `address` is not null.

  std::optional<PlainBlock> take(const void* address) {
    Slot* const slot = slot_of(address);
    if (slot == nullptr) return std::nullopt;
    const PlainBlock block = slot->block.load(std::memory_order_relaxed);
    slot->address.store(nullptr, std::memory_order_release);
    return block;
  }
  std::optional<PlainBlock> find(const void* address) {
    const Slot* const slot = slot_of(address);
    if (slot == nullptr) return std::nullopt;
    return slot->block.load(std::memory_order_relaxed);
  }

  /// It may miss those that come or go meanwhile.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Bucket& bucket : buckets_) {
      for (const Slot& slot : bucket.slots) {
        void* const address = slot.address;
        if (address == nullptr || address == &slot) continue;
        const PlainBlock block = slot.block;
        if (slot.address == address) visit(address, block);
      }
    }
  }

 private:
  static constexpr int kBits = 13;
  struct Slot {
    /// Null if it is vacant, and the slot's own while it is being filled.
    std::atomic<void*> address{nullptr};
    std::atomic<PlainBlock> block{};
  };
  struct alignas(64) Bucket {
    std::array<Slot, 8> slots;
  };

  static std::size_t bucket_of(const void* address) {
    return scatter<kBits>(reinterpret_cast<std::uintptr_t>(address));
  }
  Slot* slot_of(const void* address) {
    for (Slot& slot : buckets_[bucket_of(address)].slots) {
      if (slot.address.load(std::memory_order_acquire) == address) return &slot;
    }
    return nullptr;
  }

  std::array<Bucket, std::size_t{1} << kBits> buckets_;
};

}  // namespace streampool::pytorch
