#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::detail {

/// A family's imports of ordinary memory. Drivers neither count nor allow overlaps, so ranges that
/// overlap become one span, which is imported anew whenever its ends move. Every call is
/// thread-safe.
class ImportTable {
 public:
  /// `await_work` blocks until no copy that has been enqueued is pending.
  explicit ImportTable(std::function<void()> await_work) : await_work_(std::move(await_work)) {}

  void add(engine::ImportProvider& provider, engine::Extent range);
  /// The latest range that starts there, and has that size if one is given. False if there is none.
  bool remove(engine::Address start, std::optional<std::size_t> size);
  void release_all();

  /// In as many parts as it takes: drivers refuse a copy that runs past the end of a span.
  void copy(engine::CommandProvider& commands, engine::QueueHandle queue, engine::Extent to,
            engine::Address from);

 private:
  struct Span {
    std::size_t size = 0;
    /// Null if the driver has not imported it.
    engine::ImportProvider* importer = nullptr;
  };
  using Ranges = std::multimap<engine::Address, std::size_t>;
  using Spans = std::map<engine::Address, Span>;

  Ranges::iterator find_range(engine::Address start, std::optional<std::size_t> size)
      SP_REQUIRES(change_mutex_);
  [[nodiscard]] Spans::const_iterator first_span_after(engine::Address address) const;
  [[nodiscard]] std::size_t bytes_to_boundary(engine::Address address) const
      SP_REQUIRES_SHARED(mutex_);
  [[nodiscard]] engine::Extent whole_granules(engine::Extent range) const
      SP_REQUIRES(change_mutex_);
  [[nodiscard]] std::vector<engine::Extent> join_ranges_in(engine::Extent area) const
      SP_REQUIRES(change_mutex_);
  [[nodiscard]] engine::Extent area_around(engine::Extent range) const SP_REQUIRES(change_mutex_);
  void set_changing(engine::Extent area);
  void update_spans(engine::Extent changed) SP_REQUIRES(change_mutex_);
  void release_spans(engine::Extent area, const std::vector<engine::Extent>& kept)
      SP_REQUIRES(change_mutex_);

  const std::function<void()> await_work_;
  /// Held for a whole change, which may wait for the device.
  engine::Mutex change_mutex_;
  engine::ImportProvider* provider_ SP_GUARDED_BY(change_mutex_) = nullptr;
  Ranges ranges_ SP_GUARDED_BY(change_mutex_);

  /// Copies hold it shared. A change takes it only to write what follows.
  engine::SharedMutex mutex_;
  /// Written under both locks, and read under either, which no annotation can say.
  Spans spans_;
  /// Copies that touch it wait.
  engine::Extent changing_ SP_GUARDED_BY(mutex_);
  std::condition_variable_any changed_;
};

}  // namespace streampool::detail
