// Simulated devices that fit a trace.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "src/trace/trace.hpp"
#include "streampool/device.hpp"
#include "streampool/pool.hpp"

namespace streampool::trace {

/// A new one, which shares nothing with any other.
Device make_simulated_device(std::size_t memory_bytes);

/// What all the device's memory calls so far would take on an H100. It is 0 unless it is simulated.
std::chrono::nanoseconds estimated_driver_time(const Device& device);

/// The sizes of device to try in turn: `chosen` alone, or else the doublings of the usual size,
/// from the first that has room to spare for the live bytes.
std::vector<std::size_t> memory_sizes_for(const Trace& trace, std::optional<std::size_t> chosen);

/// Calls `play` with a replay's pool on a device of each such size, for as long as that throws
/// OutOfMemory and the pool's own limit is not the cause.
void play_on_fitting_device(Trace& trace, std::optional<std::size_t> chosen_memory,
                            std::string_view conf, const std::function<void(const Pool&)>& play);

}  // namespace streampool::trace
