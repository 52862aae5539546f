// What a backend owes if other processes are to use its device memory.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "pool/base/failure.hpp"
#include "pool/base/unique_fd.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// The same in every process of the machine, unlike an ordinal.
using DeviceUuid = std::array<std::byte, 16>;
using LegacyHandle = std::array<std::byte, 64>;

/// A page on its way to another process. It keeps the memory.
struct SharedPage {
  UniqueFd file;
  /// In the file, if that holds several pages.
  std::uint64_t position = 0;
};

/// Hears of the mappings that any device has just removed, before their pages are destroyed. It may
/// block. Null until the process exports.
inline constinit std::atomic<void (*)(Extent) noexcept> unmap_listener{nullptr};

/// Pages are those of the backend's PageProvider. Without one, only plain memory is asked for.
class SharingProvider : public Interface {
 public:
  virtual DeviceUuid uuid() = 0;

  /// Whether `export_page` works. A container or a hypervisor may forbid it.
  virtual bool exports_pages() { return true; }
  virtual SharedPage export_page(PageHandle page) = 0;
  /// The result is mapped once, whole. Its memory stays, whatever the exporter does, and it holds
  /// no descriptor from then on. Empty when the driver has no memory for its tables.
  virtual std::optional<PageHandle> import_page(SharedPage page, std::size_t size) = 0;

  /// For the start of a whole plain allocation.
  virtual LegacyHandle export_plain(Address /*allocation*/) { reject_plain(); }
  /// Of another process. Calls are counted, and give one address for one handle. Empty as for
  /// `import_page`.
  virtual std::optional<Address> import_plain(const LegacyHandle& /*handle*/) { reject_plain(); }
  virtual void close_plain(Address /*allocation*/) { reject_plain(); }

  /// A power of two.
  virtual std::size_t registrable_granularity() = 0;
  /// As `PageProvider::create`, for a page that network cards and other machines may reach too. Its
  /// size and its address are multiples of that granularity.
  virtual std::optional<PageHandle> create_registrable(std::size_t size) = 0;

 private:
  [[noreturn]] static void reject_plain() {
    throw Failure(Failure::Cause::kUnsupported,
                  "this backend shares only mapped memory: use a pool with mapping=on, or for "
                  "unpooled blocks mapping=single");
  }
};

}  // namespace streampool::engine
