// A simulated device: addresses without bytes, and queues that advance only when told.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "backends/sim/commands.hpp"
#include "backends/sim/device_id.hpp"
#include "backends/sim/family.hpp"
#include "backends/sim/hardware.hpp"
#include "backends/sim/imports.hpp"
#include "backends/sim/memory.hpp"
#include "backends/sim/queues.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// Tests make their own, to shape it and to drive its queues. Two that have the same place in a
/// family are the same device. Sub-devices are Devices too.
class Device final : public engine::Backend {
 public:
  explicit Device(const Hardware& hardware = {}, int ordinal = 0,
                  std::shared_ptr<Family> family = std::make_shared<Family>())
      : Device(std::move(family), DeviceId{ordinal}, hardware) {}
  Device(std::shared_ptr<Family> family, DeviceId id, const Hardware& hardware)
      : family_(std::move(family)), id_(id), hardware_(hardware) {}

  std::string name() override;
  int ordinal() override { return id_.ordinal; }

  const void* family() override { return family_.get(); }
  std::uintptr_t memory_id() override { return id_.memory_id(); }
  int sub_device_count() override { return id_.part_count(); }
  std::unique_ptr<engine::Backend> open_sub_device(int index) override;

  Memory& memory() override { return memory_; }
  engine::MemoryProvider* memory_of(MemoryKind kind) override { return memory_.of(kind); }
  engine::Capabilities capabilities(Reach reach) override;
  engine::Contents contents_of(MemoryKind /*kind*/) override {
    return engine::Contents::kOutOfReach;
  }

  Memory* pages() override { return hardware_.can_map ? &memory_ : nullptr; }
  bool prefers_mapping() override { return true; }
  Queues& queues() override { return queues_; }
  Commands* commands() override { return &commands_; }
  Imports* imports() override { return hardware_.can_import ? &family_->imports() : nullptr; }
  Captures* captures() override { return &queues_.captures(); }
  engine::SharingProvider* sharing() override { return &memory_; }

  bool can_access_peer(engine::Backend& owner) override;
  void set_peer_access(engine::Backend& owner, bool is_enabled) override;

  /// Whether this device's work can read the address now.
  bool can_reach(Address address);

 private:
  const std::shared_ptr<Family> family_;
  const DeviceId id_;
  const Hardware hardware_;
  Memory& memory_ = family_->memory_of(id_, hardware_);
  Queues queues_{family_->scheduler(), id_, hardware_};
  Commands commands_{memory_, queues_};
};

engine::Probe probe();

/// All devices that are open at once are of one family. Throws kInvalidArgument for an ordinal that
/// `probe` does not count.
std::unique_ptr<engine::Backend> open(int ordinal);
/// The same, with other hardware.
std::unique_ptr<engine::Backend> open_as(const Hardware& hardware, int ordinal);

}  // namespace streampool::sim
