#pragma once

#include <cstddef>
#include <span>

#include "backends/host/types.hpp"

namespace streampool::host {

/// Copies and fills are tasks. All memory is in one place, so prefetch and advice have no effect.
class Commands final : public engine::CommandProvider {
 public:
  explicit Commands(engine::QueueProvider& queues) : queues_(queues) {}

  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override;
  std::size_t largest_fill_pattern() override { return 128; }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override;
  void prefetch(QueueHandle /*queue*/, Extent /*memory*/, engine::Place /*to*/) override {}
  void advise(QueueHandle /*queue*/, Extent /*memory*/, engine::Advice /*advice*/,
              bool /*holds*/) override {}

 private:
  engine::QueueProvider& queues_;
};

}  // namespace streampool::host
