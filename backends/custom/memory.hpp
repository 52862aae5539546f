#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

class Memory final : public engine::MemoryProvider {
 public:
  Memory(const Callbacks& callbacks, int kind) : callbacks_(callbacks), kind_(kind) {}

  std::optional<Address> allocate(std::size_t size) override {
    void* memory = nullptr;
    STREAMPOOL_CALL_BACK(callbacks_, allocate, kind_, size, &memory);
    if (memory == nullptr) return std::nullopt;
    const Extent given{std::bit_cast<Address>(memory), size};
    ScopeGuard allocating([&] { deallocate(given); });
    callbacks_.check_addresses("allocate", given, engine::kMinAlignment);
    allocating.dismiss();
    return given.address;
  }

  void deallocate(Extent memory) override {
    STREAMPOOL_CALL_BACK(callbacks_, deallocate, kind_, std::bit_cast<void*>(memory.address),
                         memory.size);
  }

  engine::MemoryInfo info() override {
    engine::MemoryInfo info;
    STREAMPOOL_CALL_BACK(callbacks_, memory_info, kind_, &info.free_bytes, &info.total_bytes);
    // The engine's sums would overflow with a SIZE_MAX that stands for "plenty".
    info.total_bytes = std::min(info.total_bytes, engine::kMaxRequest);
    info.free_bytes = std::min(info.free_bytes, info.total_bytes);
    return info;
  }

 private:
  const Callbacks& callbacks_;
  const int kind_;
};

}  // namespace streampool::custom
