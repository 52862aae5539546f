#include "src/config.hpp"

#include "src/config/effective.hpp"
#include "src/device_state.hpp"

namespace streampool::detail {

std::size_t memory_size(DeviceState& device, MemoryKind kind) {
  engine::Backend& backend = device.memory_home().backend();
  engine::MemoryProvider* const memory = backend.memory_of(to_engine(kind));
  // A kind that the device lacks is refused when the pool is made.
  return (memory != nullptr ? *memory : backend.memory()).info().total_bytes;
}

Config pool_config(DeviceState& device, MemoryKind kind, std::string_view knobs) {
  const config::Target target{device.kind(), device.backend().ordinal(), kind};
  return config::resolve(target, knobs, [&] { return memory_size(device, kind); }).config;
}

}  // namespace streampool::detail
