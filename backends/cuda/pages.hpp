#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// The driver's virtual memory management. The device must support it.
class Pages final : public engine::PageProvider {
 public:
  explicit Pages(const Context& context);

  std::size_t granularity() override { return granularity_; }
  std::size_t recommended_granularity() override { return recommended_granularity_; }

  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override;

  std::optional<PageHandle> create(std::size_t size) override;
  bool has_host_pages() override;
  std::optional<PageHandle> create_on_host(std::size_t size) override;
  void destroy(PageHandle page) override;

  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, Access access) override;
  Access access(Address address) override;

  /// Whether the pages that `create` makes can be exported as file descriptors.
  [[nodiscard]] bool is_exportable() const { return features_.load().is_exportable; }
  /// Finds out, once, which of the features that the device claims are really there. False if there
  /// is no memory to try them on.
  [[nodiscard]] bool verify_features();
  /// Those of the pages that `create` makes.
  [[nodiscard]] CUmemAllocationProp properties() const { return properties(features_); }

 private:
  struct alignas(2) Features {
    bool is_exportable = false;
    bool is_rdma_capable = false;
  };
  struct Outcome {
    CUresult result = CUDA_SUCCESS;
    const char* call = "";
  };
  struct Mapped {
    std::size_t size = 0;
    /// Set by an `unmap` that failed later on, so that a retry skips it.
    bool is_unmapped = false;
  };
  using Mappings = std::map<Address, Mapped>;

  [[nodiscard]] CUmemLocation location() const;
  [[nodiscard]] CUmemLocation host_location() const;
  [[nodiscard]] CUmemAllocationProp properties(Features features) const;
  /// The claimed features and each way to do with fewer, best first.
  [[nodiscard]] std::vector<Features> candidates() const;
  [[nodiscard]] Outcome try_page(Features features, Address address) const;
  std::size_t query_granularity(CUmemAllocationGranularity_flags which);
  /// It does nothing for a page of the device's. False as for `map`.
  bool open_to_host(Extent where, PageHandle page);
  /// Throws, and takes nothing, unless `span` is a run of whole mappings.
  Mappings take_mappings(Extent span);

  const Context& context_;
  const Driver& driver_ = context_.driver();
  const std::size_t device_bytes_;
  std::atomic<Features> features_;
  std::atomic<bool> are_features_verified_{false};
  std::atomic<bool> has_made_host_page_{false};
  Mutex verifying_;
  const std::size_t granularity_;
  const std::size_t recommended_granularity_;

  Mutex mutex_;
  /// cuMemUnmap is documented only for exactly the range of one cuMemMap.
  Mappings mappings_ SP_GUARDED_BY(mutex_);
  std::set<PageHandle> host_pages_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::cuda
