#pragma once

#include <memory>
#include <optional>

#include "pool/device/device.hpp"
#include "pool/pages/budget.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine {

/// Where a pool's memory comes from, and with whom it shares.
struct PoolContext {
  Device& device;
  /// One that the device has.
  MemoryKind kind = MemoryKind::kDevice;
  /// Null if the pool shares none.
  std::shared_ptr<Budget> budget;
  /// The program's own memory, if the pool is to use that and no other.
  std::optional<Extent> external;
  /// Only for a heap whose pages are the host's: what they count against.
  MemoryProvider* host_pages = nullptr;

  [[nodiscard]] MemoryProvider& memory() const {
    if (host_pages != nullptr) return *host_pages;
    return *device.backend().memory_of(kind);
  }
  [[nodiscard]] PoolGroup& siblings() const {
    return device.siblings(host_pages != nullptr ? MemoryKind::kHost : kind);
  }

  // These throw if the device cannot do what `mapping` asks.
  /// Null if the heaps are made of segments.
  [[nodiscard]] PageProvider* page_provider(Mapping mapping) const;
  /// Null unless each segment is one mapped page.
  [[nodiscard]] SharingProvider* sharing_provider(Mapping mapping) const;
  /// Null unless AddressSanitizer sees the pool's memory. It is not told of mapped pages, or of
  /// external memory, which its owner may touch in whole.
  [[nodiscard]] AsanView* asan_view(Mapping mapping) const;
};

}  // namespace streampool::engine
