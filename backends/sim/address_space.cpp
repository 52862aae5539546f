#include "backends/sim/address_space.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace streampool::sim {
namespace {

using engine::Address;

constexpr Address kLowest = Address{1} << 60;
constexpr Address kEnd = kLowest + (Address{1} << 48);

struct Taken {
  std::mutex mutex;
  std::map<Address, Address> end_by_start;
};

Taken& taken() {
  static auto* const instance = new Taken;  // Never destroyed: static pools may outlive it.
  return *instance;
}

}  // namespace

std::optional<Address> take_addresses(std::size_t size, std::size_t alignment, Address hint) {
  auto& [mutex, end_by_start] = taken();
  const std::lock_guard lock(mutex);
  if (size > kEnd - kLowest) return std::nullopt;
  Address start = engine::round_up(hint >= kLowest && hint < kEnd ? hint : kLowest, alignment);
  for (const auto& [other_start, other_end] : end_by_start) {
    if (other_start >= start + size) break;
    start = std::max(start, engine::round_up(other_end, alignment));
  }
  if (start + size > kEnd) return std::nullopt;
  end_by_start.emplace(start, start + size);
  return start;
}

void give_addresses(Address start) {
  const std::lock_guard lock(taken().mutex);
  taken().end_by_start.erase(start);
}

}  // namespace streampool::sim
