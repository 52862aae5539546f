#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <thread>

#include "pool/base/mutex.hpp"
#include "pool/base/unique_fd.hpp"
#include "src/sharing/view.hpp"

namespace streampool::sharing {

/// The views that an importer keeps of one exporter's pages on one device. Its thread lets go of
/// each as the exporter unmaps it, and of all when the exporter ends, so they keep no memory from
/// the device. Every call is thread-safe.
class Lease {
 public:
  /// `ticket` is that of any live block there.
  explicit Lease(const Ticket& ticket);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  /// One that it keeps, or else a new one.
  std::shared_ptr<View> view_for(const Ticket& ticket);

 private:
  /// By the exporter's addresses. None lies within another, so their ends are in order too.
  using Views = std::map<engine::Address, std::shared_ptr<View>>;

  void follow_recalls();
  bool let_go(engine::Extent span);
  std::shared_ptr<View> find(const Layout& layout) SP_REQUIRES(mutex_);
  void keep(const std::shared_ptr<View>& view, std::size_t max_bytes, Views& leaving)
      SP_REQUIRES(mutex_);
  Views::iterator move_out(Views::iterator view, Views& leaving) SP_REQUIRES(mutex_);

  const engine::UniqueFd socket_;
  std::atomic<bool> has_ended_{false};

  engine::Mutex mutex_;
  Views views_ SP_GUARDED_BY(mutex_);
  std::size_t kept_bytes_ SP_GUARDED_BY(mutex_) = 0;
  std::uint64_t recall_count_ SP_GUARDED_BY(mutex_) = 0;

  std::thread thread_;
};

}  // namespace streampool::sharing
