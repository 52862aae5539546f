#include "streampool/budget.hpp"

#include "src/base/errors.hpp"
#include "src/runtime/managed_pool.hpp"

namespace streampool {

Budget::Budget(std::size_t limit) : state_(std::make_shared<detail::BudgetState>(limit)) {}

std::size_t Budget::limit() const noexcept { return state_->limit(); }

void Budget::set_limit(std::size_t limit) const {
  state_->check_is_own();
  detail::translate_errors([&] { state_->set_limit(limit); });
}

std::size_t Budget::reserved_bytes() const noexcept { return state_->reserved(); }

}  // namespace streampool
