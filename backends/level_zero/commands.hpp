#pragma once

#include <cstddef>
#include <span>

#include "backends/level_zero/queues.hpp"
#include "backends/level_zero/staged_copy.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

class Commands final : public engine::CommandProvider {
 public:
  Commands(Context& context, Queues& queues, const Device& device)
      : context_(context), queues_(queues), device_(device) {}

  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override;
  std::size_t largest_fill_pattern() override;
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override;
  void prefetch(QueueHandle queue, Extent memory, engine::Place to) override;
  void advise(QueueHandle queue, Extent memory, Advice advice, bool holds) override;

 private:
  Endpoint endpoint_at(Address address);

  Context& context_;
  Queues& queues_;
  const Device& device_;
};

}  // namespace streampool::level_zero
