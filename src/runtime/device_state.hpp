// What a Device points to.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pool/base/mutex.hpp"
#include "pool/device/device.hpp"
#include "pool/heap/region_map.hpp"
#include "src/backend/traits.hpp"
#include "src/base/inherited.hpp"
#include "src/base/memory_kind.hpp"
#include "src/runtime/family_state.hpp"

namespace streampool::detail {

/// What tells one Queue from another. A promised one needs only its handle.
struct QueueKey {
  engine::QueueHandle handle{};
  std::optional<std::string> framework;
  std::optional<std::uint64_t> identity;
  /// In place of the identity, which a capturing queue does not tell.
  std::optional<std::uint64_t> capture;

  friend auto operator<=>(const QueueKey&, const QueueKey&) = default;
};

class DeviceState {
 public:
  /// `memory_home` is null unless it shares another device's memory.
  DeviceState(FamilyState& family, std::unique_ptr<engine::Backend> backend,
              DeviceState* memory_home);

  [[nodiscard]] Backend kind() const { return kind_; }
  [[nodiscard]] const BackendTraits& traits() const { return traits_; }
  [[nodiscard]] FamilyState& family() const { return family_; }
  /// Of the devices that share its memory, the one that holds their pools, pages and peers.
  [[nodiscard]] DeviceState& memory_home() const { return memory_home_; }

  [[nodiscard]] bool is_inherited() const { return origin_.is_inherited(); }
  void check_is_own() const {
    if (is_inherited()) [[unlikely]] {
      reject_inherited("the device, with its queues and pools,");
    }
  }
  /// For its ordinal and native handles, which a forked child may read too.
  [[nodiscard]] engine::Backend& unchecked_backend() const { return engine_.backend(); }
  // For callers that have ruled out a forked child.
  engine::TimelineTable& unchecked_timelines() { return engine_.timelines(); }
  [[nodiscard]] engine::QueueProvider& unchecked_queues() const { return queues_; }
  /// Throws in a forked child, which must not reach the driver.
  engine::Device& engine() {
    check_is_own();
    return engine_;
  }
  engine::Backend& backend() { return engine().backend(); }
  engine::QueueProvider& queues() { return backend().queues(); }
  /// For messages, such as "cuda device 1".
  std::string label();

  /// A pointer that keeps the family open. Null once that has closed.
  std::shared_ptr<DeviceState> share();
  /// Whether its work can use `kind` memory of `owner`.
  bool reaches(DeviceState& owner, MemoryKind kind);

  /// The size of the memory that a pool of that kind draws on.
  std::size_t memory_size(MemoryKind kind);

  /// Where PoolManager caches a default pool, so that finding it takes no lock.
  std::atomic<engine::Owner*>& default_pool_slot(MemoryKind kind) {
    return default_pools_[static_cast<std::size_t>(to_engine(kind))];
  }

  /// All wraps of one native queue share a state, and so a cache. `make` is called if none lives.
  template <typename State, typename Make>
  std::shared_ptr<State> share_queue(const QueueKey& queue, Make make) {
    const engine::LockGuard lock(mutex_);
    std::weak_ptr<void>& known = queue_states_[queue];
    std::shared_ptr<State> state = std::static_pointer_cast<State>(known.lock());
    if (state == nullptr) known = state = make();
    return state;
  }
  void forget_queue(const QueueKey& queue);

 private:
  class SP_CAPABILITY RecursiveMutex : public std::recursive_mutex {};

  const Backend kind_;
  const engine::Origin origin_;
  const BackendTraits& traits_;
  FamilyState& family_;
  DeviceState& memory_home_;
  std::array<std::atomic<engine::Owner*>, kKindCount> default_pools_{};
  engine::Device engine_;
  engine::QueueProvider& queues_;

  RecursiveMutex mutex_;
  std::map<QueueKey, std::weak_ptr<void>> queue_states_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::detail
