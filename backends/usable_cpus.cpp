#include "backends/usable_cpus.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <istream>

#include "backends/control_groups.hpp"

namespace streampool {
namespace {

std::int64_t cpus_in_affinity() {
  std::array<cpu_set_t, 8> sets{};  // The 8,192 CPUs that Linux can have.
  if (sched_getaffinity(0, sizeof(sets), sets.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof(sets), sets.data());
}

/// A quota of "max" or -1 stands for no limit.
void narrow_to_quota(std::istream& quota_file, std::istream& period_file, std::int64_t& cpus) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (quota_file >> quota && period_file >> period && quota > 0 && period > 0) {
    cpus = std::min(cpus, ((quota - 1) / period) + 1);
  }
}

}  // namespace

std::size_t usable_cpus(const std::string& root) {
  std::int64_t cpus = cpus_in_affinity();
  for (const std::string& folder : control_group_folders(root, "cpu")) {
    std::ifstream quota(folder + "/cpu.cfs_quota_us");
    std::ifstream period(folder + "/cpu.cfs_period_us");
    narrow_to_quota(quota, period, cpus);
  }
  for (const std::string& folder : control_group_folders(root, "")) {
    std::ifstream both(folder + "/cpu.max");
    narrow_to_quota(both, both, cpus);
  }
  return static_cast<std::size_t>(cpus);
}

}  // namespace streampool
