// The addresses of all simulated devices. No real memory has them, and touching one faults.
#pragma once

#include <cstddef>
#include <optional>

#include "pool/units.hpp"

namespace streampool::sim {

/// The lowest free addresses that fit, from `hint` up.
std::optional<engine::Address> take_addresses(std::size_t size, std::size_t alignment,
                                              engine::Address hint);
void give_addresses(engine::Address start);

}  // namespace streampool::sim
