#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {

/// One of every handle, and no other reference to any.
struct Belongings {
  static constexpr std::size_t kSize = 2 * kMebibyte;

  explicit Belongings(const Device& device) : queue(device), lanes(device) {
    growable.resize(kSize);
    mapping.record_use(queue);
    for (void* const memory : memories()) queue.memset(memory, 9, kSize);
    if (device.backend() != Backend::level_zero) {
      imported = ImportedBlock(export_block(buffer.data()));
      imported.record_use(queue);
    }
    Buffer(pool, kSize, queue).reset();
    std::ignore = lanes.enqueue({}, [](const Queue& /*lane*/) {});
    queue.synchronize();
    if (device.backend() == Backend::cuda) capture.emplace(device);
  }

  [[nodiscard]] std::vector<void*> memories() const {
    return {buffer.data(), growable.data(), mapping.data()};
  }

  Queue queue;
  OutOfOrderQueue lanes;
  Event event = queue.record();
  Pool pool{queue.device(), Budget(kGibibyte), "mapping=on,release_after=3600s"};
  Buffer buffer{pool, kSize, queue};
  GraphMemory graph_memory{pool};
  GrowableBuffer growable{kSize, queue};
  AddressRange range{queue.device(), kSize};
  PhysicalMemory physical{queue.device(), kSize};
  Mapping mapping{range, 0, physical};
  std::vector<std::uint8_t> bytes = std::vector<std::uint8_t>(kSize);
  HostImport import{queue.device(), bytes.data(), kSize};
  ImportedBlock imported;
  std::optional<Capture> capture;
};

}  // namespace streampool::test
