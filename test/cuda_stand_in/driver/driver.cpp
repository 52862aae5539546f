// Starting, shutting down, and looking functions up.
#include "test/cuda_stand_in/driver/driver.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <string_view>

#include "test/cuda_stand_in/driver/context.hpp"

namespace streampool::stand_in {
namespace {

enum class Phase { kLoaded, kRunning, kShutDown };

Phase phase = Phase::kLoaded;

using ExportsByVersion = std::map<int, Export>;
auto& table() { return immortal<std::map<std::string_view, ExportsByVersion>>(); }

void init(unsigned flags) {
  require(flags == 0);
  require(phase != Phase::kShutDown, CUDA_ERROR_DEINITIALIZED);
  if (phase == Phase::kRunning) return;
  phase = Phase::kRunning;
  // So statics that were made before this call are destroyed after the driver has gone.
  std::atexit([] {
    const std::lock_guard lock(driver_mutex());
    phase = Phase::kShutDown;
  });
}

void get_version(int* version) { out(version) = posed_version(); }

CUdriverProcAddressQueryResult find(std::string_view name, int version, const Export*& found) {
  const auto versions = table().find(name);
  if (versions == table().end() || versions->second.begin()->first > posed_version()) {
    return CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  const auto newer = versions->second.upper_bound(version);
  if (newer == versions->second.begin()) return CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  found = &std::prev(newer)->second;
  return CU_GET_PROC_ADDRESS_SUCCESS;
}

void get_address(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status) {
  // CUDA 12.1's header does not say that a version above the driver's is refused.
  require(name != nullptr && (version <= posed_version() || posed_version() == 12010));
  require(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  out(function) = nullptr;
  const Export* found = nullptr;
  const CUdriverProcAddressQueryResult outcome =
      find(name, std::min(version, posed_version()), found);
  if (status != nullptr) *status = outcome;
  if (found == nullptr) return;
  *function =
      flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? found->per_thread : found->legacy;
}

const Exports exports{
    STAND_IN_EXPORT_WITHOUT_INIT(cuInit, 2000, init),
    STAND_IN_EXPORT_WITHOUT_INIT(cuDriverGetVersion, 2020, get_version),
    STAND_IN_EXPORT_WITHOUT_INIT(cuGetProcAddress, 12000, get_address),
};

}  // namespace

int posed_version() {
  static const int version = [] {
    const char* const asked = std::getenv("CUDA_STAND_IN_VERSION");
    if (asked == nullptr || asked == std::string_view("13.0")) return 13000;
    if (asked == std::string_view("12.1")) return 12010;
    std::fprintf(stderr, "CUDA stand-in: CUDA_STAND_IN_VERSION is %s, not 12.1 or 13.0\n", asked);
    std::abort();
  }();
  return version;
}

bool has_shut_down() { return phase == Phase::kShutDown; }

int machine_ordinal(int device) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && visible == std::string_view("1,0") ? 1 - device : device;
}

std::uint64_t unique_number() {
  static std::uint64_t last = 0;
  return ++last;
}

Thread& this_thread() {
  // Only a pointer, since static destructors run after the main thread's thread-local ones.
  thread_local Thread* const thread = &immortal<std::deque<Thread>>().emplace_back();
  return *thread;
}

void begin_call(Needs needs, bool null_is_per_thread) {
  if (needs == Needs::kNothing) return;
  require(phase != Phase::kLoaded, CUDA_ERROR_NOT_INITIALIZED);
  require(phase != Phase::kShutDown, CUDA_ERROR_DEINITIALIZED);
  // A host function must not call the driver.
  require(!this_thread().runs_work, CUDA_ERROR_NOT_PERMITTED);
  if (needs == Needs::kDevice && !this_thread().contexts.empty()) {
    const Context& current = *this_thread().contexts.back();
    require(!current.is_lost, current.fault);
  }
  this_thread().null_is_per_thread = null_is_per_thread;
}

Exports::Exports(std::initializer_list<Export> exports) {
  for (const Export& entry : exports) table()[entry.name].emplace(entry.version, entry);
}

}  // namespace streampool::stand_in

// The library's only symbol: cuda.h makes this name cuGetProcAddress_v2.
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::visibility("default")]] CUresult cuGetProcAddress(
    const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
    CUdriverProcAddressQueryResult* symbolStatus) {
  namespace stand_in = streampool::stand_in;
  return stand_in::entry_point<stand_in::get_address, stand_in::Needs::kNothing, false>(
      symbol, pfn, cudaVersion, flags, symbolStatus);
}
// NOLINTEND(readability-identifier-naming)
