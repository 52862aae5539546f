#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "backends/sim/scheduler.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// One family's imported ranges.
class Imports final : public engine::ImportProvider {
 public:
  explicit Imports(Scheduler& scheduler) : scheduler_(scheduler) {}

  std::size_t granularity() override { return 4 * engine::kKiB; }
  /// False for simulated addresses.
  bool import_range(Extent range) override;
  void release_range(Extent range) override;

  /// In order of address.
  std::vector<Extent> ranges();

 private:
  Scheduler& scheduler_;
  Mutex mutex_;
  std::map<Address, std::size_t> sizes_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sim
