#include <utility>

#include "pool/pause/pauser.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/pool.hpp"

namespace streampool {
namespace {

using detail::ManagedPool;
using detail::translate_errors;

// Any queue of the family may use a block.
engine::Pauser::AwaitWork await_family_of(const ManagedPool& pool) {
  return [&family = pool.home().family()] { family.finish_fences(); };
}

}  // namespace

void Pool::pause(PauseMode mode) const {
  if (mode != PauseMode::keep && mode != PauseMode::drop) {
    detail::reject_enum("pause mode", static_cast<int>(mode));
  }
  ManagedPool& pool = state_->engine();
  translate_errors([&] {
    pool.pauser().pause(
        mode == PauseMode::keep ? engine::PauseMode::kKeep : engine::PauseMode::kDrop,
        await_family_of(pool));
  });
}

void Pool::resume() const {
  ManagedPool& pool = state_->engine();
  translate_errors([&] { pool.pauser().resume(await_family_of(pool)); });
}

bool Pool::is_paused() const noexcept { return state_->unchecked_engine().pauser().is_paused(); }

std::size_t Pool::paused_bytes() const noexcept {
  return state_->unchecked_engine().pauser().paused_bytes();
}

std::size_t Pool::host_copy_bytes() const noexcept {
  return state_->unchecked_engine().pauser().host_copy_bytes();
}

std::size_t Pool::release_host_copy() const {
  return translate_errors([&] { return state_->engine().pauser().release_host_copy(); });
}

void Pool::set_pause_callbacks(std::function<void()> before_pause,
                               std::function<void()> after_resume) const {
  state_->engine().pauser().set_callbacks({std::move(before_pause), std::move(after_resume)});
}

}  // namespace streampool
