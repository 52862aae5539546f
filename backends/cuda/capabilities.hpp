#pragma once

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

engine::Capabilities capabilities_of(const Context& context, Reach reach);

}  // namespace streampool::cuda
