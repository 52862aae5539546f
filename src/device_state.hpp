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
#include <utility>
#include <vector>

#include "pool/device/device.hpp"
#include "src/import_table.hpp"
#include "src/inherited.hpp"
#include "src/memory_kind.hpp"
#include "streampool/device.hpp"

namespace streampool::detail {

class FamilyState;
class ManagedPool;
class QueueState;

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
  /// `twin` is null, or the device whose memory this one shares.
  DeviceState(FamilyState& family, std::unique_ptr<engine::Backend> backend, DeviceState* twin);

  [[nodiscard]] Backend kind() const { return kind_; }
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
  /// Every way to the driver leads through here, and so ends here in a forked child.
  engine::Device& engine() {
    check_is_own();
    return engine_;
  }
  engine::Backend& backend() { return engine().backend(); }
  engine::QueueProvider& queues() { return backend().queues(); }
  /// For messages, such as "cuda device 1".
  std::string label();

  /// A pointer that keeps the family in use. Null if that has ended.
  std::shared_ptr<DeviceState> share();
  const std::vector<DeviceState*>& sub_devices();
  /// Whether its work can use `kind` memory of `owner`.
  bool reaches(DeviceState& owner, MemoryKind kind);

  /// Made on first use, and kept for as long as the family is in use.
  ManagedPool& default_pool(MemoryKind kind);

  /// All wraps of one native queue share a state, and so a cache. `make` is called if none lives.
  template <typename Make>
  std::shared_ptr<QueueState> share_queue(const QueueKey& queue, Make make) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<QueueState>& known = queue_states_[queue];
    std::shared_ptr<QueueState> state = known.lock();
    if (state == nullptr) known = state = make();
    return state;
  }
  void forget_queue(const QueueKey& queue);

 private:
  const Backend kind_;
  const engine::Origin origin_;
  FamilyState& family_;
  DeviceState& memory_home_;
  std::array<std::atomic<ManagedPool*>, kKindCount> default_pools_{};
  engine::Device engine_;

  std::recursive_mutex mutex_;
  std::vector<DeviceState*> sub_devices_;
  std::map<QueueKey, std::weak_ptr<QueueState>> queue_states_;
};

/// Devices that share host memory and events. They come and go together, since a pool of one may
/// carry fences of any.
///
/// Users' handles keep it in use, and its pools close once the last has gone. The pools themselves
/// only keep it in being.
class FamilyState : public std::enable_shared_from_this<FamilyState> {
 public:
  /// The result keeps it in use.
  static std::shared_ptr<FamilyState> open(Backend kind);

  explicit FamilyState(Backend kind) : kind_(kind) {}
  FamilyState(const FamilyState&) = delete;
  FamilyState& operator=(const FamilyState&) = delete;
  ~FamilyState();

  [[nodiscard]] Backend kind() const { return kind_; }
  engine::Family& engine() { return engine_; }
  ImportTable& imports() { return imports_; }
  /// Null once it is no longer in use.
  [[nodiscard]] std::shared_ptr<FamilyState> share() const { return in_use_.lock(); }

  /// `parent` is null but for a sub-device. A device that is here already stays, and is the result.
  DeviceState& add(std::unique_ptr<engine::Backend> backend, DeviceState* parent);
  /// Blocks until the work that its devices hold now is done.
  void synchronize();
  /// Each is withdrawn once its capture has ended.
  void announce_capture();
  void withdraw_capture();

 private:
  std::vector<DeviceState*> devices();

  const Backend kind_;
  std::weak_ptr<FamilyState> in_use_;
  engine::Family engine_;
  ImportTable imports_{[this] { synchronize(); }};

  std::mutex announcing_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<DeviceState>> devices_;
};

/// Blocks until the work that every queue of a device holds now is done.
void await_whole_device(engine::QueueProvider& queues);

}  // namespace streampool::detail
