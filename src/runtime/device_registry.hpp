// Opens devices. There is one state for each, so that all users share its default pools.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"
#include "src/runtime/device_state.hpp"

namespace streampool::detail {

/// A family, as the owner of its devices. Every FamilyState is one.
class DeviceFamily final : public FamilyState {
 public:
  /// Its pools close once the result, and all that `share` has given, have gone.
  static std::shared_ptr<DeviceFamily> open(Backend kind);

  explicit DeviceFamily(Backend kind) : FamilyState(kind) {}
  ~DeviceFamily();

  /// If the device is here already, that one is the result.
  DeviceState& add(std::unique_ptr<engine::Backend> backend);
  /// They are opened at the first call.
  static std::vector<DeviceState*> sub_devices(DeviceState& parent);

 private:
  DeviceState& add(std::unique_ptr<engine::Backend> backend, DeviceState* parent)
      SP_REQUIRES(mutex_);

  engine::Mutex mutex_;
  std::vector<std::unique_ptr<DeviceState>> devices_ SP_GUARDED_BY(mutex_);
  std::map<DeviceState*, std::vector<DeviceState*>> sub_devices_ SP_GUARDED_BY(mutex_);
};

engine::Probe probe(Backend backend);

/// It stays open for the rest of the process.
std::shared_ptr<DeviceState> open_device(Backend backend, int ordinal);
std::shared_ptr<DeviceState> wrap_device(Backend backend, void* context, void* device);
std::shared_ptr<DeviceState> make_custom_device(const streampool_backend_ops_t& ops, void* state);
/// Of a family of its own, which ends with its last handle.
std::shared_ptr<DeviceState> make_simulated_device(std::size_t memory_bytes);

}  // namespace streampool::detail
