#pragma once

#include <array>
#include <optional>

#include "streampool/device.hpp"

namespace streampool::cli {

inline constexpr std::array kBackends = {Backend::cuda, Backend::level_zero, Backend::host,
                                         Backend::sim};

/// The backend's first device. With no choice: CUDA's if there is one, or else the host.
inline Device open_device(std::optional<Backend> choice) {
  if (choice) {
    return Device(*choice);
  }
  return Device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);
}

}  // namespace streampool::cli
