#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/sharing/peer.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {

/// Frees its blocks at the end of the test.
class SharingFixture : public OnBackend {
 protected:
  void TearDown() override {
    for (void* const block : blocks_) {
      if (pointer_info(block)) deallocate_sync(block);
    }
  }

  std::byte* allocate(const Pool& pool, std::size_t size, std::size_t alignment = 256) {
    return static_cast<std::byte*>(blocks_.emplace_back(pool.allocate_sync(size, alignment)));
  }

  static std::string hex_export(const void* pointer) { return to_hex(export_block(pointer)); }
  /// What `word` reads back as.
  static std::uint64_t stored(std::uint64_t word) { return GetParam() == Backend::sim ? 0 : word; }

  /// Knobs for each way in which the backend's memory can be shared.
  static std::vector<std::string> modes() {
    std::vector<std::string> modes{"mapping=on", "mapping=single", "mapping=single,pooling=off"};
    if (GetParam() == Backend::cuda) modes.insert(modes.end(), {"mapping=off", "pooling=off"});
    return modes;
  }

 private:
  std::vector<void*> blocks_;
};

}  // namespace streampool::test
