#include "src/runtime/managed_pool.hpp"

#include <utility>

#include "src/base/errors.hpp"

namespace streampool::detail {
namespace {

constinit std::atomic<std::uint64_t> pool_count{0};

}  // namespace

ManagedPool::ManagedPool(const PoolDescriptor& descriptor, DeviceState& home,
                         const engine::PoolContext& context, const engine::Settings& settings,
                         std::unique_ptr<Recorder> recording)
    : PoolDependencies{home.family().shared_from_this(), std::move(recording)},
      engine::Pool(context, settings, recorder.get()),
      descriptor_(descriptor),
      number_(++pool_count),
      home_(home),
      release_threshold_(stack().external() != nullptr ? core().quota().limit()
                                                       : settings.release_threshold) {}

void ManagedPool::reject_device(DeviceState& device) const {
  reject_argument("the queue belongs to another device or context: it is of {}, and the pool of {}",
                  device.label(), home_.label());
}

}  // namespace streampool::detail
