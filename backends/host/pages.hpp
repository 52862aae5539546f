#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "backends/host/fork_watch.hpp"
#include "backends/host/os.hpp"
#include "backends/host/page_file.hpp"
#include "backends/host/types.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::host {

/// Pages are parts of a file in memory, mapped with mmap. Every range is checked first, since the
/// kernel would replace whatever a wrong one covers.
///
/// Shared mappings have no copy-on-write, so a forked child gets a copy of what is mapped. Imported
/// pages stay shared with their exporter.
class Pages final : public engine::PageProvider,
                    public engine::SharingProvider,
                    private ForkWatch::Watcher {
 public:
  std::size_t granularity() override { return system_page_size(); }
  std::size_t recommended_granularity() override { return 2 * engine::kMiB; }

  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override;

  std::optional<PageHandle> create(std::size_t size) override;
  bool has_host_pages() override { return true; }
  std::optional<PageHandle> create_on_host(std::size_t size) override { return create(size); }
  void destroy(PageHandle page) override;

  bool maps_parts() override { return true; }
  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, Access access) override;
  Access access(Address address) override;

  // Segments are private to the process, so only pages can be shared.
  engine::DeviceUuid uuid() override { return {}; }
  engine::SharedPage export_page(PageHandle page) override;
  std::optional<PageHandle> import_page(engine::SharedPage page, std::size_t size) override;
  std::size_t registrable_granularity() override { return recommended_granularity(); }
  std::optional<PageHandle> create_registrable(std::size_t size) override { return create(size); }

 private:
  struct Page {
    std::size_t size = 0;
    off_t position = 0;
    /// For an imported page, the exporter's file. It is closed once the page is mapped.
    std::optional<engine::UniqueFd> file;
  };
  struct Mapping {
    std::size_t size = 0;
    Access access = Access::kNone;
    /// In `file_`. Empty unless a forked child would share the mapping with that file.
    std::optional<off_t> position;
  };
  using Mappings = std::map<Address, Mapping>;

  void before_fork() noexcept override SP_ACQUIRE(mutex_);
  void after_fork_in_parent() noexcept override SP_RELEASE(mutex_);
  void after_fork_in_child() noexcept override SP_RELEASE(mutex_);

  [[nodiscard]] bool is_reserved(Extent extent) const SP_REQUIRES(mutex_);
  PageHandle add(Page page) SP_REQUIRES(mutex_);
  Page& find(PageHandle page) SP_REQUIRES(mutex_);

  Mutex mutex_;
  PageFile file_ SP_GUARDED_BY(mutex_);
  std::uint64_t page_count_ SP_GUARDED_BY(mutex_) = 0;
  std::map<PageHandle, Page> pages_ SP_GUARDED_BY(mutex_);
  std::map<Address, std::size_t> reservation_sizes_ SP_GUARDED_BY(mutex_);
  Mappings mappings_ SP_GUARDED_BY(mutex_);
  /// Open only during a fork.
  engine::UniqueFd childs_copy_ SP_GUARDED_BY(mutex_);
  bool has_warned_of_no_copy_ SP_GUARDED_BY(mutex_) = false;
  // Last, so that a fork calls in only while all the rest exists.
  ForkWatch fork_watch_{*this};
};

}  // namespace streampool::host
