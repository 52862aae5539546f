#include "backends/cuda/commands.hpp"

#include <bit>
#include <cstring>

#include "backends/cuda/pointers.hpp"

namespace streampool::cuda {
namespace {

CUmem_advise to_native(Advice advice, bool holds) {
  switch (advice) {
    case Advice::kReadMostly:
      return holds ? CU_MEM_ADVISE_SET_READ_MOSTLY : CU_MEM_ADVISE_UNSET_READ_MOSTLY;
    case Advice::kPreferDevice:
    case Advice::kPreferHost:
      return holds ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION : CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION;
    case Advice::kAccessedByDevice:
    case Advice::kAccessedByHost:
      return holds ? CU_MEM_ADVISE_SET_ACCESSED_BY : CU_MEM_ADVISE_UNSET_ACCESSED_BY;
    case Advice::kNonAtomicMostly:
      throw_unsupported("CUDA has no advice on non-atomic access");
    case Advice::kCached:
    case Advice::kUncached:
      break;
  }
  throw_unsupported("CUDA has no advice on cached or uncached access");
}

}  // namespace

template <typename Call>
void Commands::run(QueueHandle queue, const char* name, Extent memory, const Call& call) const {
  driver_.check_range(context_.run_relaxed(queue, call), name, memory);
}

void Commands::copy(QueueHandle queue, Address to, Address from, std::size_t size) {
  if (to == 0 || from == 0) {
    throw_invalid("a copy's source or destination is null");
  }
  const Pointer target = look_up(context_, to);
  const Pointer source = look_up(context_, from);
  // The driver would wait for the stream and then copy on this thread, unless it is capturing.
  if (target.is_on_host() && source.is_on_host() && !streams_.is_capturing(queue)) {
    streams_.submit(queue, [to, from, size] {
      std::memcpy(std::bit_cast<void*>(to), std::bit_cast<const void*>(from), size);
    });
    return;
  }
  if (peer_copies_.try_copy(queue, target, source, size)) {
    return;
  }
  run(queue, "cuMemcpyAsync", {to, size},
      [&] { return driver_.memcpy_async(to, from, size, to_stream(queue)); });
}

void Commands::fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) {
  // `word` is there for its type, and takes the pattern.
  const auto fill_with = [&](const char* name, auto function, auto word) {
    std::memcpy(&word, pattern.data(), sizeof(word));
    run(queue, name, memory, [&] {
      return function(memory.address, word, memory.size / sizeof(word), to_stream(queue));
    });
  };
  switch (pattern.size()) {
    case sizeof(std::uint8_t):
      return fill_with("cuMemsetD8Async", driver_.memset_d8_async, std::uint8_t{});
    case sizeof(std::uint16_t):
      return fill_with("cuMemsetD16Async", driver_.memset_d16_async, std::uint16_t{});
    case sizeof(std::uint32_t):
      return fill_with("cuMemsetD32Async", driver_.memset_d32_async, std::uint32_t{});
    default:
      throw_invalid("CUDA fills with 1, 2 or 4 bytes, not {}", pattern.size());
  }
}

void Commands::prefetch(QueueHandle queue, Extent memory, engine::Place to) {
  require_concurrent_access("prefetching");
  require_managed(memory);
  CUstream stream = to_stream(queue);
  // The driver would invalidate the capture.
  if (streams_.is_capturing(queue)) {
    throw_unsupported("a prefetch cannot be captured in a graph");
  }
  const CUdevice place = to == engine::Place::kHost ? CU_DEVICE_CPU : context_.device();
  run(queue, "cuMemPrefetchAsync", memory,
      [&] { return driver_.mem_prefetch_async(memory.address, memory.size, place, stream); });
}

void Commands::advise(QueueHandle queue, Extent memory, Advice advice, bool holds) {
  const CUmem_advise native = to_native(advice, holds);
  if (advice == Advice::kPreferDevice || advice == Advice::kAccessedByDevice) {
    require_concurrent_access("advice that names the device");
  }
  require_managed(memory);
  const bool names_host = advice == Advice::kPreferHost || advice == Advice::kAccessedByHost;
  const CUdevice place = names_host ? CU_DEVICE_CPU : context_.device();
  run(queue, "cuMemAdvise", memory,
      [&] { return driver_.mem_advise(memory.address, memory.size, native, place); });
}

// Some drivers take ordinary memory too, and others do not.
void Commands::require_managed(Extent memory) const {
  if (look_up(context_, memory.address).type != PointerType::kManaged) {
    throw_invalid("{:#x} is not in shared (managed) memory", memory.address);
  }
}

void Commands::require_concurrent_access(const char* purpose) const {
  if (!has_concurrent_access_) {
    throw_unsupported("CUDA device {} lacks CONCURRENT_MANAGED_ACCESS, which {} needs",
                      context_.ordinal(), purpose);
  }
}

}  // namespace streampool::cuda
