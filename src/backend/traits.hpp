// All that the layers above know of a backend in particular.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "pool/base/fork.hpp"
#include "pool/provider/backend.hpp"
#include "pool/provider/sharing.hpp"
#include "streampool/device.hpp"

namespace streampool::detail {

inline constexpr std::array kBackends{Backend::cuda, Backend::level_zero, Backend::host,
                                      Backend::sim, Backend::custom};

struct BackendTraits {
  std::string_view name;
  engine::Probe (*probe)();
  std::unique_ptr<engine::Backend> (*open)(int ordinal);
  // These three are null where the backend has no such thing.
  std::unique_ptr<engine::Backend> (*wrap)(void* context, void* device) = nullptr;
  /// If the handles are those of a device that `open` gives, its number.
  std::optional<int> (*ordinal_of_handles)(void* context, void* device) = nullptr;
  /// Finds a device without opening each, which would take memory on all of them.
  std::optional<int> (*ordinal_of_uuid)(const engine::DeviceUuid& uuid) = nullptr;

  /// No driver survives a fork.
  bool has_driver = false;
  /// Its addresses have no bytes behind them.
  bool is_simulated = false;
  /// Its device memory is the process's ordinary memory.
  bool is_host_memory = false;
  /// Its devices are the program's callbacks, so their memory ends with them.
  bool is_program_defined = false;
  bool copies_between_families = false;
  bool has_legacy_ipc = false;
  bool reads_ur_variables = false;
  /// When the host touches shared memory, its driver may move that whole allocation, and lose what
  /// pending work writes to any other part.
  bool moves_shared_memory_whole = false;
};

/// Throws for a value that is no backend.
const BackendTraits& traits_of(Backend backend);

/// A driver serves only the process that started it.
class Drivers {
 public:
  /// Comes before any call that may start the backend's driver. Throws if that is inherited.
  static void claim(Backend backend) {
    if (!use_of(backend).claim() && traits_of(backend).has_driver) reject(backend);
  }
  static bool is_inherited(Backend backend) {
    return use_of(backend).is_inherited() && traits_of(backend).has_driver;
  }

 private:
  [[noreturn]] static void reject(Backend backend);
  static engine::FirstUse& use_of(Backend backend) {
    return uses.at(static_cast<std::size_t>(backend));
  }

  static inline constinit std::array<engine::FirstUse, kBackends.size()> uses{};
};

}  // namespace streampool::detail
