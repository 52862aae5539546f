#include "src/pool_state.hpp"

#include <fmt/core.h>

#include <utility>

#include "src/errors.hpp"
#include "src/pool_manager.hpp"

namespace streampool::detail {
namespace {

constinit std::atomic<std::uint64_t> pool_count{0};

}  // namespace

ManagedPool::ManagedPool(const PoolDescriptor& descriptor, DeviceState& home,
                         const engine::PoolContext& context, const engine::Settings& settings,
                         std::unique_ptr<Recorder> recording)
    : PoolSupports{home.family().shared_from_this(), std::move(recording)},
      engine::Pool(context, settings, recorder.get()),
      descriptor_(descriptor),
      number_(++pool_count),
      home_(home),
      release_threshold_(stack().external() != nullptr ? core().quota().limit()
                                                       : settings.release_threshold) {}

void ManagedPool::reject_device(DeviceState& device) const {
  reject_argument(
      fmt::format("the queue belongs to another device or context: it is of {}, and the pool of {}",
                  device.label(), home_.label()));
}

PoolState::PoolState(ManagedPool& pool)
    : device_(pool.home().share()), pool_(pool.shared_from_this(), &pool) {
  if (!pool.is_lasting()) ++pool.handle_count_;
}

PoolState::~PoolState() {
  if (pool_->is_lasting() || --pool_->handle_count_ != 0) return;
  logging_failure("dropping a pool", [&] { pool_->stack().report_on_drop(); });
  logging_failure("dropping a pool", [&] {
    pool_->set_out_of_memory_handler({});
    pool_->flush_recording();
    PoolManager::instance().wind_down(*pool_);
  });
}

}  // namespace streampool::detail
