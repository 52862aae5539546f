#pragma once

#include <memory>

#include "backends/sim/sim_backend.hpp"
#include "pool/provider/backend.hpp"
#include "test/oracle/oracle.hpp"

namespace streampool::oracle {

/// A backend that passes each call to `device`, unless a fault strikes, and tells `oracle` of it.
/// Both outlive it.
std::unique_ptr<engine::Backend> spy_on(sim::Device& device, Oracle& oracle);

}  // namespace streampool::oracle
