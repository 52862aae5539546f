#pragma once

#include <memory>

#include "streampool/device.hpp"
#include "test/busy/allocator.hpp"

namespace streampool::test {

enum class Handles { kRaw, kPromised };

/// Native handles with no Queue: on CUDA the C functions, and on the host the code behind them.
/// The C functions read their knobs once, so one process can try only one sort of handle on CUDA.
std::unique_ptr<Allocator> make_handle_allocator(const Device& device, Handles handles);

}  // namespace streampool::test
