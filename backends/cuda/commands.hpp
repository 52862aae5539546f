#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cuda/context.hpp"
#include "backends/cuda/peer_copies.hpp"
#include "backends/cuda/streams.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

class Commands final : public engine::CommandProvider {
 public:
  Commands(const Context& context, Streams& streams) : context_(context), streams_(streams) {}

  /// A copy within the host's memory runs as a host task. Any other is refused if it starts in an
  /// imported range and runs past its end.
  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override;
  std::size_t largest_fill_pattern() override { return sizeof(std::uint32_t); }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override;

  void prefetch(QueueHandle queue, Extent memory, engine::Place to) override;
  /// Takes effect at once: the driver has no advice in stream order.
  void advise(QueueHandle queue, Extent memory, Advice advice, bool holds) override;

 private:
  template <typename Call>
  void run(QueueHandle queue, const char* name, Extent memory, const Call& call) const;
  void require_managed(Extent memory) const;
  void require_concurrent_access(const char* purpose) const;

  const Context& context_;
  const Driver& driver_ = context_.driver();
  Streams& streams_;
  PeerCopies peer_copies_{context_, streams_};
  const bool has_concurrent_access_ =
      context_.supports(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
};

}  // namespace streampool::cuda
