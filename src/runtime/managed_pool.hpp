#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "pool/pool.hpp"
#include "src/recording/recorder.hpp"
#include "src/runtime/device_state.hpp"
#include "src/runtime/region_owner.hpp"

namespace streampool::detail {

/// What tells one pool from another. A further field needs no change elsewhere.
struct PoolDescriptor {
  enum class Owner : std::uint64_t { kDefault, kStaging, kFirstExplicit };

  /// First, so that a family's pools lie together.
  std::uintptr_t family = 0;
  Owner owner = Owner::kDefault;
  /// The backend's `memory_id`. Empty for the host kinds.
  std::optional<std::uintptr_t> device;
  MemoryKind kind = MemoryKind::device;
  bool is_read_only = false;

  friend auto operator<=>(const PoolDescriptor&, const PoolDescriptor&) = default;
};

/// A base, so that these outlive the engine's pool.
struct PoolDependencies {
  std::shared_ptr<FamilyState> family;
  /// Null if the pool is not recorded.
  std::unique_ptr<Recorder> recorder;
};

/// An engine's pool, as the manager keeps it.
class ManagedPool final : private PoolDependencies, public engine::Pool, public RegionOwner {
 public:
  ManagedPool(const PoolDescriptor& descriptor, DeviceState& home,
              const engine::PoolContext& context, const engine::Settings& settings,
              std::unique_ptr<Recorder> recording);

  [[nodiscard]] const PoolDescriptor& descriptor() const { return descriptor_; }
  /// From 1, in the order in which pools were made.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] MemoryKind kind() const { return descriptor_.kind; }
  [[nodiscard]] DeviceState& home() const { return home_; }
  [[nodiscard]] bool is_inherited() const { return home_.is_inherited(); }
  /// Whether it is a default or a staging pool, which stays for as long as its family is open.
  [[nodiscard]] bool is_builtin() const {
    return descriptor_.owner < PoolDescriptor::Owner::kFirstExplicit;
  }
  /// Whether it lives on only for its blocks and pending frees.
  [[nodiscard]] bool is_dropped() const {
    return is_orphan_ || (!is_builtin() && handle_count_ == 0);
  }
  /// Whether it has outlived the last handle to its device, as a custom device's pools do.
  [[nodiscard]] bool is_orphan() const { return is_orphan_; }
  void make_orphan() { is_orphan_ = true; }
  void add_handle() {
    if (!is_builtin()) ++handle_count_;
  }
  /// True if that drops the pool.
  bool remove_handle() { return !is_builtin() && --handle_count_ == 0; }

  /// Whether that device's queues may allocate and free here.
  [[nodiscard]] bool serves(const DeviceState& device) const {
    return &device.memory_home() == &home_ ||
           (is_host(kind()) && &device.family() == &home_.family());
  }
  void check_serves(DeviceState& device) const {
    if (!serves(device)) [[unlikely]] {
      reject_device(device);
    }
  }
  /// Any queue of the family may use a block: one with no peer access can still copy it.
  void check_usable_by(DeviceState& device) const {
    if (&device.family() != &home_.family()) reject_device(device);
  }

  [[nodiscard]] std::size_t release_threshold() const { return release_threshold_; }
  void set_release_threshold(std::size_t threshold) { release_threshold_ = threshold; }

  void flush_recording() {
    if (recorder != nullptr) recorder->flush();
  }

  Home home_of(engine::Address /*address*/) override { return {kind(), home_.share()}; }
  std::optional<engine::Extent> block_at(engine::Address address) override {
    return find_block(address);
  }

 private:
  [[noreturn]] void reject_device(DeviceState& device) const;

  const PoolDescriptor descriptor_;
  const std::uint64_t number_;
  DeviceState& home_;
  std::atomic<std::size_t> release_threshold_;
  std::atomic<std::size_t> handle_count_{0};
  std::atomic<bool> is_orphan_{false};
};

/// What a Budget points to.
class BudgetState : public engine::Budget {
 public:
  using engine::Budget::Budget;

  /// A forked child may use one that had no pool before the fork. Throws for any other.
  void claim() {
    if (!first_pool_.claim()) reject_inherited("the budget");
  }
  void check_is_own() const {
    if (first_pool_.is_inherited()) reject_inherited("the budget");
  }

 private:
  engine::FirstUse first_pool_;
};

}  // namespace streampool::detail
