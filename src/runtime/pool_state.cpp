#include "src/runtime/pool_state.hpp"

#include "pool/pause/pauser.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool::detail {

PoolState::PoolState(ManagedPool& pool)
    : device_(pool.home().share()), pool_(pool.shared_from_this(), &pool) {
  pool.add_handle();
}

PoolState::~PoolState() {
  if (!pool_->remove_handle()) return;
  logging_failure("dropping a pool", [&] { pool_->stack().report_on_drop(); });
  logging_failure("dropping a pool", [&] {
    pool_->set_out_of_memory_handler({});
    pool_->pauser().set_callbacks({});
    pool_->flush_recording();
    PoolManager::instance().drain(*pool_);
  });
}

}  // namespace streampool::detail
