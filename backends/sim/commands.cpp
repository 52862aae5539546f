#include "backends/sim/commands.hpp"

#include <bit>

#include "backends/sim/address_space.hpp"

namespace streampool::sim {
namespace {

using Mapping = AddressSpace::Mapping;

void require_bytes(Extent memory) {
  require(memory.end() > memory.address, "a command's range is empty or wraps around");
}

void require_copy_access(Memory& device, Extent memory, Access needed) {
  if (AddressSpace::is_outside(memory)) return;
  for (const Mapping& mapping : AddressSpace::instance().mappings_under(memory)) {
    require(device.copy_access_to(mapping) >= needed, "a copy cannot reach the address");
  }
}

void require_write_access(Memory& device, Extent memory) {
  if (AddressSpace::is_outside(memory)) return;
  for (const Mapping& mapping : AddressSpace::instance().mappings_under(memory)) {
    require(device.access_to(mapping) == Access::kReadWrite, "the device cannot reach the address");
  }
}

void require_shared(Extent memory) {
  for (const Mapping& mapping : AddressSpace::instance().mappings_under(memory)) {
    require(mapping.segment_kind == MemoryKind::kShared ||
                mapping.segment_kind == MemoryKind::kReadOnlyShared,
            "prefetch and advice take shared memory");
  }
}

}  // namespace

void Commands::copy(QueueHandle queue, Address to, Address from, std::size_t size) {
  const Extent target{to, size};
  const Extent source{from, size};
  require_bytes(target);
  require_bytes(source);
  require(target.end() <= from || source.end() <= to, "a copy's two ranges overlap");
  queues_.submit_command(queue, {target, source}, [&device = memory_, target, source] {
    require_copy_access(device, source, Access::kRead);
    require_copy_access(device, target, Access::kReadWrite);
  });
}

void Commands::fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) {
  require_bytes(memory);
  require(std::has_single_bit(pattern.size()) && pattern.size() <= largest_fill_pattern(),
          "a fill's pattern has 1, 2 or 4 bytes");
  require(memory.address % pattern.size() == 0 && memory.size % pattern.size() == 0,
          "a fill's address and size are multiples of its pattern's size");
  queues_.submit_command(queue, {memory},
                         [&device = memory_, memory] { require_write_access(device, memory); });
}

void Commands::submit_hint(QueueHandle queue, Extent memory) {
  if (memory_.of(MemoryKind::kShared) == nullptr) {
    throw_unsupported("the simulated device has no shared memory");
  }
  require_bytes(memory);
  require_shared(memory);
  queues_.submit_command(queue, {memory},
                         [&device = memory_, memory] { require_write_access(device, memory); });
}

}  // namespace streampool::sim
