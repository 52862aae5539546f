#include "backends/level_zero/commands.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

namespace streampool::level_zero {
namespace {

/// A driver may report no limit at all, and each pattern is copied.
constexpr std::size_t kMaxFillPattern = 4 * engine::kKiB;

// ZE_MEMORY_ADVICE_{SET,CLEAR}_SYSTEM_MEMORY_PREFERRED_LOCATION, which the header lacks.
constexpr auto kSetPreferHost = static_cast<ze_memory_advice_t>(8);
constexpr auto kClearPreferHost = static_cast<ze_memory_advice_t>(9);
constexpr const char* kPreferHostName = "advice to prefer the host, in this driver or loader";

[[noreturn]] void lacks(const char* feature) { throw_unsupported("Level Zero has no {}", feature); }

ze_memory_advice_t to_native(const Driver& driver, Advice advice, bool holds) {
  switch (advice) {
    case Advice::kReadMostly:
      return holds ? ZE_MEMORY_ADVICE_SET_READ_MOSTLY : ZE_MEMORY_ADVICE_CLEAR_READ_MOSTLY;
    case Advice::kPreferDevice:
      return holds ? ZE_MEMORY_ADVICE_SET_PREFERRED_LOCATION
                   : ZE_MEMORY_ADVICE_CLEAR_PREFERRED_LOCATION;
    case Advice::kPreferHost:
      if (!driver.has_version(1, 7)) lacks(kPreferHostName);
      return holds ? kSetPreferHost : kClearPreferHost;
    case Advice::kNonAtomicMostly:
      return holds ? ZE_MEMORY_ADVICE_SET_NON_ATOMIC_MOSTLY
                   : ZE_MEMORY_ADVICE_CLEAR_NON_ATOMIC_MOSTLY;
    case Advice::kCached:
    case Advice::kUncached:
      if (!holds) lacks("way to clear advice on caching: give the opposite advice");
      return advice == Advice::kCached ? ZE_MEMORY_ADVICE_BIAS_CACHED
                                       : ZE_MEMORY_ADVICE_BIAS_UNCACHED;
    case Advice::kAccessedByDevice:
    case Advice::kAccessedByHost:
      break;
  }
  lacks("accessed-by advice");
}

}  // namespace

Endpoint Commands::endpoint_at(Address address) {
  const Device* owner = context_.residency().owner_out_of_reach(device_, address);
  return {address,
          owner != nullptr ? *owner : context_.mappings().device_with_access(device_, address)};
}

void Commands::copy(QueueHandle queue, Address to, Address from, std::size_t size) {
  const std::shared_ptr<List> list = queues_.list_of(queue);
  const Endpoint target = endpoint_at(to);
  const Endpoint source = endpoint_at(from);
  if (&target.device == &device_ && &source.device == &device_) {
    list->copy(to, from, size);
  } else {
    copy_through_host(context_, *list, target, source, size);
  }
}

std::size_t Commands::largest_fill_pattern() {
  return std::bit_floor(
      std::clamp<std::size_t>(device_.compute->largest_fill_pattern, 1, kMaxFillPattern));
}

void Commands::fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) {
  if (pattern.size() > largest_fill_pattern()) {
    throw_invalid("a pattern of {} bytes is over the device's largest, {}", pattern.size(),
                  largest_fill_pattern());
  }
  if (&context_.mappings().device_with_access(device_, memory.address) != &device_) {
    throw_invalid("the device has no access to the mapping at {:#x}", memory.address);
  }
  // The specification does not say when the driver reads the pattern.
  const auto kept = std::make_shared<const std::vector<std::byte>>(pattern.begin(), pattern.end());
  const std::shared_ptr<List> list = queues_.list_of(queue);
  list->enqueue(
      [&] {
        ze().append_fill(list->handle(), to_pointer(memory.address), kept->data(), kept->size(),
                         memory.size, nullptr, 0, nullptr);
      },
      kept);
}

void Commands::prefetch(QueueHandle queue, Extent memory, engine::Place to) {
  if (to == engine::Place::kHost) lacks("prefetch to the host");
  const std::shared_ptr<List> list = queues_.list_of(queue);
  list->enqueue(
      [&] { ze().append_prefetch(list->handle(), to_pointer(memory.address), memory.size); });
}

void Commands::advise(QueueHandle queue, Extent memory, Advice advice, bool holds) {
  const ze_memory_advice_t native = to_native(device_.driver, advice, holds);
  const std::shared_ptr<List> list = queues_.list_of(queue);
  list->enqueue([&] {
    const ze_result_t result = ze().append_advice.attempt(
        list->handle(), device_.handle, to_pointer(memory.address), memory.size, native);
    if (advice == Advice::kPreferHost && result == ZE_RESULT_ERROR_INVALID_ENUMERATION) {
      lacks(kPreferHostName);
    }
    ze().append_advice.check(result);
  });
}

}  // namespace streampool::level_zero
