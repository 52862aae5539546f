#include "pool/overflow/overflow_adaptor.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/pool.hpp"

namespace streampool {

OverflowStats Pool::overflow_stats() const {
  engine::OverflowAdaptor* const overflow = state_->engine().stack().overflow();
  if (overflow == nullptr) return {};
  const auto [allocated, reserved, peak_reserved, allocations] = overflow->stats();
  return {allocated, reserved, peak_reserved, allocations};
}

std::size_t Pool::bring_home() const {
  detail::ManagedPool& pool = state_->engine();
  // Any queue of the family may use a block.
  return detail::translate_errors(
      [&] { return pool.bring_home([&] { pool.home().family().finish_fences(); }); });
}

}  // namespace streampool
