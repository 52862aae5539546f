#include "backends/level_zero/level_zero_backend.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "backends/level_zero/commands.hpp"
#include "backends/level_zero/context.hpp"
#include "backends/level_zero/hardware.hpp"
#include "backends/level_zero/imports.hpp"
#include "backends/level_zero/memory.hpp"
#include "backends/level_zero/pages.hpp"
#include "backends/level_zero/queues.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {
namespace {

using engine::Reach;

ze_memory_access_cap_flags_t flags_of(const Device& device, Reach reach) {
  switch (reach) {
    case Reach::kHost:
      return device.access.hostAllocCapabilities;
    case Reach::kDevice:
      return device.access.deviceAllocCapabilities;
    case Reach::kOwnShared:
      return device.access.sharedSingleDeviceAllocCapabilities;
    case Reach::kOthersShared:
      return device.access.sharedCrossDeviceAllocCapabilities;
    case Reach::kSystem:
      break;
  }
  return device.access.sharedSystemAllocCapabilities;
}

const Device& usable(const Device& device) {
  if (!device.compute) {
    throw_unavailable("{} has no command queue group for compute", device.name);
  }
  return device;
}

bool can_access(const Device& device, const Device& owner) {
  ze_bool_t answer = 0;
  ze().can_access_peer(device.handle, owner.handle, &answer);
  return answer != 0;
}

/// Whether another root device reaches its memory.
bool has_possible_peer(const Device& owner) {
  return std::ranges::any_of(Hardware::get().roots, [&](const Device& root) {
    return &root.driver == &owner.driver && root.ordinal != owner.ordinal &&
           can_access(root, owner);
  });
}

/// A root device, a sub-device, or one engine of either.
class LevelZeroBackend final : public engine::Backend {
 public:
  LevelZeroBackend(std::shared_ptr<Context> context, const Device& device,
                   std::optional<std::uint32_t> engine = std::nullopt)
      : context_(std::move(context)), device_(usable(device)), engine_(engine) {}

  ~LevelZeroBackend() override {
    // The queues may still hold work.
    for (const Device* owner : owners_)
      context_->residency().remove_peer(*owner, device_, /*may_evict=*/false);
  }

  std::string name() override {
    return engine_ ? fmt::format("{}, engine {}", device_.name, *engine_) : device_.name;
  }
  void* native_context() override { return context_->handle(); }
  void* native_device() override { return device_.handle; }
  int ordinal() override { return device_.ordinal; }

  const void* family() override { return context_.get(); }
  std::uintptr_t memory_id() override { return reinterpret_cast<std::uintptr_t>(device_.handle); }

  int sub_device_count() override {
    if (!device_.sub_devices.empty()) return static_cast<int>(device_.sub_devices.size());
    const std::uint32_t engines = device_.compute->engines;
    return engine_ || engines < 2 ? 0 : static_cast<int>(engines);
  }

  std::unique_ptr<Backend> open_sub_device(int index) override {
    if (index < 0 || index >= sub_device_count()) {
      throw_invalid("no sub-device {}: {} has {}", index, name(), sub_device_count());
    }
    if (device_.sub_devices.empty()) {
      return std::make_unique<LevelZeroBackend>(context_, device_, index);
    }
    return std::make_unique<LevelZeroBackend>(context_,
                                              *std::next(device_.sub_devices.begin(), index));
  }

  engine::MemoryProvider& memory() override { return memory_; }

  engine::MemoryProvider* memory_of(MemoryKind kind) override {
    if (kind == MemoryKind::kDevice) return &memory_;
    if (engine::is_host(kind)) {
      if (!capabilities(Reach::kHost).access) return nullptr;
      return kind == MemoryKind::kHost ? &host_ : &write_combined_;
    }
    if (!capabilities(Reach::kOwnShared).access) return nullptr;
    return kind == MemoryKind::kShared ? &shared_ : &read_only_shared_;
  }

  engine::Capabilities capabilities(Reach reach) override {
    const ze_memory_access_cap_flags_t flags = flags_of(device_, reach);
    return {.access = (flags & ZE_MEMORY_ACCESS_CAP_FLAG_RW) != 0,
            .atomic = (flags & ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC) != 0,
            .concurrent = (flags & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT) != 0,
            .concurrent_atomic = (flags & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC) != 0};
  }

  engine::PageProvider* pages() override { return pages_.get(); }
  // Level Zero lets a program give any plain allocation to a peer, with no call that would warn us,
  // and a peer cannot use mapped pages.
  bool prefers_mapping() override { return pages_ != nullptr && !has_possible_peer(device_); }
  engine::QueueProvider& queues() override { return queues_; }
  engine::CommandProvider* commands() override { return &commands_; }
  engine::ImportProvider* imports() override { return &imports_; }

  bool can_access_peer(Backend& owner) override {
    return owner.family() == family() && can_access(device_, device_of(owner));
  }

  void set_peer_access(Backend& owner, bool is_enabled) override {
    if (is_enabled && !can_access_peer(owner)) {
      throw_unsupported("{} cannot access the memory of {}", name(), owner.name());
    }
    const Device& owning = device_of(owner);
    const LockGuard lock(mutex_);
    if (is_enabled) {
      const auto entry = owners_.insert(&owning);
      ScopeGuard adding([&] {
        engine::assume_held(mutex_);
        owners_.erase(entry);
      });
      context_->residency().add_peer(owning, device_);
      adding.dismiss();
    } else if (owners_.extract(&owning)) {
      context_->residency().remove_peer(owning, device_, /*may_evict=*/true);
    }
  }

 private:
  static const Device& device_of(Backend& sibling) {
    return *Hardware::get().find(static_cast<ze_device_handle_t>(sibling.native_device()));
  }

  const std::shared_ptr<Context> context_;
  const Device& device_;
  const std::optional<std::uint32_t> engine_;

  Memory memory_{*context_, device_, MemoryKind::kDevice};
  Memory host_{*context_, device_, MemoryKind::kHost};
  Memory write_combined_{*context_, device_, MemoryKind::kWriteCombined};
  Memory shared_{*context_, device_, MemoryKind::kShared};
  Memory read_only_shared_{*context_, device_, MemoryKind::kReadOnlyShared};
  std::unique_ptr<Pages> pages_ = Pages::open(*context_, device_);
  Queues queues_{context_, device_, engine_};
  Commands commands_{*context_, queues_, device_};
  Imports imports_{device_.driver, context_->handle()};

  Mutex mutex_;
  /// The devices whose memory this one has peer access to.
  std::multiset<const Device*> owners_ SP_GUARDED_BY(mutex_);
};

}  // namespace

engine::Probe probe() {
  try {
    const Hardware& hardware = Hardware::get();
    std::string detail;
    for (const Driver& driver : hardware.drivers) {
      const unsigned version = driver.version();
      detail += fmt::format("{}driver for Level Zero {}.{}", detail.empty() ? "" : ", ",
                            ZE_MAJOR_VERSION(version), ZE_MINOR_VERSION(version));
    }
    if (detail.empty()) return {.device_count = 0, .detail = "no Level Zero driver"};
    if (hardware.roots.empty()) detail += ", which finds no device";
    return {.device_count = static_cast<int>(hardware.roots.size()), .detail = detail};
  } catch (const Failure& failure) {
    return {.device_count = 0, .detail = failure.what()};
  }
}

std::unique_ptr<engine::Backend> open(int ordinal) {
  const std::list<Device>& roots = Hardware::get().roots;
  if (roots.empty()) {
    throw_unavailable("no Level Zero driver finds a device");
  }
  if (ordinal < 0 || ordinal >= std::ssize(roots)) {
    throw_invalid("no Level Zero device {}: the ordinals are 0 to {}", ordinal, roots.size() - 1);
  }
  const Device& device = *std::next(roots.begin(), ordinal);
  return std::make_unique<LevelZeroBackend>(Context::open(device.driver), device);
}

std::unique_ptr<engine::Backend> wrap(void* context, void* device) {
  if (context == nullptr || device == nullptr) {
    throw_invalid("the Level Zero {} is null", context != nullptr ? "device" : "context");
  }
  const Device* const found = Hardware::get().find(static_cast<ze_device_handle_t>(device));
  if (found == nullptr) {
    throw_invalid("{} is not a device of any Level Zero driver", device);
  }
  return std::make_unique<LevelZeroBackend>(
      Context::wrap(static_cast<ze_context_handle_t>(context)), *found);
}

}  // namespace streampool::level_zero
