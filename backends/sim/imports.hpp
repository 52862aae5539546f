#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "backends/sim/scheduler.hpp"
#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::sim {

/// The books of one family's imported ranges.
class Imports final : public engine::ImportProvider {
 public:
  explicit Imports(Scheduler& scheduler) : scheduler_(scheduler) {}

  std::size_t granularity() override { return 4 * engine::kKiB; }
  /// False for simulated addresses.
  bool import_range(engine::Extent range) override;
  void release_range(engine::Extent range) override;

  /// In order of address.
  std::vector<engine::Extent> ranges();

 private:
  Scheduler& scheduler_;
  engine::Mutex mutex_;
  std::map<engine::Address, std::size_t> sizes_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sim
