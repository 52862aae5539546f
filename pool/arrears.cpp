#include "pool/arrears.hpp"

#include <utility>

#include "pool/undo.hpp"

namespace streampool::engine {

void Arrears::owe(std::function<void()> call) {
  const std::lock_guard lock(mutex_);
  owed_.push_back(std::move(call));
  is_owing_ = true;
}

void Arrears::retry() {
  const std::lock_guard lock(mutex_);
  while (!owed_.empty()) {
    const Undo trying([&] {
      if (++tries_ < kMaxTries) return;
      owed_.pop_front();
      tries_ = 0;
    });
    owed_.front()();
    tries_ = kMaxTries;
  }
  is_owing_ = false;
}

}  // namespace streampool::engine
