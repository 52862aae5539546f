#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

class Commands final : public engine::CommandProvider {
 public:
  explicit Commands(const Callbacks& callbacks) : callbacks_(callbacks) {}

  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override {
    STREAMPOOL_CALL_BACK(callbacks_, copy, std::bit_cast<void*>(queue), std::bit_cast<void*>(to),
                         std::bit_cast<const void*>(from), size);
  }

  std::size_t largest_fill_pattern() override { return 1; }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override {
    STREAMPOOL_CALL_BACK(callbacks_, fill, std::bit_cast<void*>(queue),
                         std::bit_cast<void*>(memory.address),
                         std::to_integer<std::uint8_t>(pattern.front()), memory.size);
  }

  void prefetch(QueueHandle /*queue*/, Extent /*memory*/, engine::Place /*to*/) override {
    throw_unsupported("the backend {} cannot prefetch", callbacks_.name());
  }
  void advise(QueueHandle /*queue*/, Extent /*memory*/, engine::Advice /*advice*/,
              bool /*holds*/) override {
    throw_unsupported("the backend {} takes no advice", callbacks_.name());
  }

 private:
  const Callbacks& callbacks_;
};

}  // namespace streampool::custom
