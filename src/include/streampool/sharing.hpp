// Blocks of device memory in other processes of the same user, on the same machine.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
class ImportCacheState;
class ImportedBlockState;
}  // namespace detail

class ImportedBlock;

/// Bytes, not text, for an ImportedBlock of the live block that holds `pointer`. They are the same
/// at every call, and serve any number of imports until the block is freed or the process ends.
///
/// Nothing here orders work between processes, or delays a free: free the block only once its
/// importers' work is done. Importers can also read and write the blocks next to it.
[[nodiscard]] STREAMPOOL_API std::string export_block(const void* pointer);

/// Keeps the pages of imports mapped after they close, so that a later import in them needs neither
/// the driver nor the exporter. It lets go of them as the exporter gives them back or ends, so it
/// keeps no memory from the device. Any number of threads may import through it at once.
class STREAMPOOL_API ImportCache {
 public:
  ImportCache();
  ImportCache(const ImportCache&) = delete;
  ImportCache& operator=(const ImportCache&) = delete;
  /// Imports that are open stay valid.
  ~ImportCache();

 private:
  friend class ImportedBlock;

  std::unique_ptr<detail::ImportCacheState> state_;
};

/// Owns this process's view of an exported block, which may be one of its own.
///
/// Closing does NOT wait for queues, and work that is still pending then faults. Name each queue
/// that uses the block with `record_use`, and it does wait for those.
class STREAMPOOL_API ImportedBlock {
 public:
  /// Empty, like one that was reset or moved from.
  ImportedBlock() noexcept;
  /// Opens the device that has the memory, whatever its ordinal is here. Throws OutOfMemory or
  /// Error: `invalid_pointer` if the block has been freed or its process has ended.
  explicit ImportedBlock(std::string_view exported);
  /// For a wrapped context or a sub-device. It must be the device that has the memory.
  ImportedBlock(const Device& device, std::string_view exported);
  /// Where the cache has the block's pages, this cannot tell that the block has been freed.
  ImportedBlock(ImportCache& cache, std::string_view exported);

  ImportedBlock(ImportedBlock&& other) noexcept;
  ImportedBlock& operator=(ImportedBlock&& other) noexcept;
  ~ImportedBlock();

  /// The start of the whole block, whichever address in it was exported.
  template <typename T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(start());
  }
  /// The size that the exporter asked for.
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] Device device() const;

  /// From now on, closing first blocks until the work that `queue` holds by then is done. Keeps the
  /// queue alive.
  void record_use(const Queue& queue);

  /// Closes it. If a queue that uses it is capturing a graph, the memory stays mapped until another
  /// import closes after that capture. A failure is logged, and the memory stays mapped for good.
  void reset() noexcept;

 private:
  [[nodiscard]] void* start() const noexcept;

  std::unique_ptr<detail::ImportedBlockState> state_;
};

/// For code that calls cuIpcOpenMemHandle or cudaIpcOpenMemHandle itself.
struct LegacyIpcHandle {
  std::array<std::byte, 64> bytes{};  ///< A CUipcMemHandle.
  std::size_t offset = 0;             ///< Of the pointer, from the address that opening gives.
};

/// For any address in a live CUDA block that is not mapped: see mapping=off.
[[nodiscard]] STREAMPOOL_API LegacyIpcHandle legacy_ipc_handle(const void* pointer);

}  // namespace streampool
