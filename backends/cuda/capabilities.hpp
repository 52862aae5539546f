#pragma once

#include "backends/cuda/context.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::cuda {

engine::Capabilities capabilities_of(const Context& context, engine::Reach reach);

}  // namespace streampool::cuda
