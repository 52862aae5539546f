#include "src/config/knobs.hpp"

#include <algorithm>
#include <array>

#include "src/config/knob_types.hpp"

namespace streampool::config {
namespace {

using enum Placement;
using engine::Settings;
using types::Cap;
using types::Count;
using types::Flag;
using types::OrAuto;
using types::Size;
using types::SizeUpTo;

template <typename Field>
auto& field_of(auto& config, Field Config::*field) {
  return config.*field;
}

template <typename Field>
auto& field_of(auto& config, Field Settings::*field) {
  return config.pool.*field;
}

template <auto kField, typename Type, Placement kPlacement = kUnaffected>
constexpr Knob knob(std::string_view name, std::string_view meaning) {
  return {name, meaning, kPlacement,
          [](Config& config, std::string_view text, const MemorySize& whole) {
            field_of(config, kField) = Type::parse(text, whole);
          },
          [](const Config& config) { return Type::show(field_of(config, kField)); }};
}

constexpr std::array kKnobs{
    knob<&Settings::limit, Cap, kRecorded>(
        "limit", "A hard cap on reserved bytes. `Pool::set_limit` changes it"),
    knob<&Settings::initial_size, Size, kRecorded>(
        "initial_size", "Reserved when the pool is made. A trim or a release may give it back"),
    knob<&Settings::max_idle, Cap, kImplied>(
        "max_idle",
        "Once more than this is cached or pending, a free or a "
        "`Queue::synchronize` gives back what it can of the excess"),
    knob<&Settings::release_threshold, Cap>(
        "release_threshold",
        "Idle memory above so many reserved bytes goes back at each `Queue::synchronize` on the "
        "device"),
    knob<&Settings::release_after, types::TimeOrNone>(
        "release_after",
        "Memory that has not been needed for this time goes back. The pool gets a thread, which "
        "looks four times in each period"),
    knob<&Settings::mapping, types::Mapping, kImplied>(
        "mapping",
        "For device memory only. `on`: the heap is mapped pages, which can be stitched. `off`: "
        "segments, which are plain driver allocations. `single`: each segment is one mapped "
        "handle, which NCCL can "
        "register. `auto` is `on` for GPUs that can map, and `off` on the host backend"),
    knob<&Settings::max_pending, OrAuto<Cap>, kRecorded>(
        "max_pending",
        "Once more freed memory than this awaits other queues, a queue waits for some of it "
        "before the pool grows. With `auto` a queue waits only when the pool cannot grow"),
    knob<&Settings::max_wait, types::Time>(
        "max_wait",
        "How long the host waits for pending memory before it reports out-of-memory. `0` never "
        "blocks"),
    knob<&Config::pooling, Flag, kImplied>(
        "pooling", "With `false` nothing is cached: it is `max_poolable_size=0`"),
    knob<&Settings::max_poolable_size, Cap, kRecorded>(
        "max_poolable_size",
        "A larger block is a driver allocation of its own, which goes back once the work before "
        "its free is done"),
    knob<&Settings::capacity, OrAuto<Count>, kRecorded>(
        "capacity",
        "How many free blocks of one bucket a queue keeps for itself, and how many large ones. "
        "`auto` is also the most: about 256 KiB of each bucket, and 7 large ones"),
    knob<&Settings::min_growth, SizeUpTo<engine::kMaxRequest>, kRecorded>(
        "slab_size",
        "The least that the pool takes from the driver at a time, if there is room. It counts in "
        "whole pages of 2 MiB"),
    knob<&Settings::min_bucket_size, SizeUpTo<engine::kMinPage>, kRecorded>(
        "min_bucket_size",
        "Smaller requests are rounded up to this. At most `2M`; no block is under 256 bytes"),
    knob<&Settings::zero_init, Flag>("zero_init",
                                     "Every block starts as zeros, a reused one included"),
    knob<&Settings::debug, Flag>(
        "debug",
        "Finds the program's overruns, writes after free, double frees and leaks, and reports them "
        "with call stacks"),
    knob<&Settings::quarantine, Size>(
        "quarantine",
        "With `debug`, how much freed memory is kept from reuse, so that a write to it shows"),
    knob<&Config::read_only, Flag>(
        "read_only",
        "A promise that kernels never write the pool's memory. In code only, and with no scope"),
    knob<&Config::record, types::RecordPath>(
        "record", "A file to write the pool's trace to. `%p` stands for the process id"),
    knob<&Config::streams_outlive_pool, Flag>(
        "streams_outlive_pool",
        "The calls of `cuda_streams.h` take every stream to make the promises of a Queue. They "
        "read it at "
        "their first use of a device; in code it has no effect"),
};

}  // namespace

std::span<const Knob> knobs() { return kKnobs; }

const Knob& find_knob(std::string_view name) {
  const auto* const found = std::ranges::find(kKnobs, name, &Knob::name);
  if (found != kKnobs.end()) return *found;
  std::array<std::string_view, kKnobs.size()> names;
  std::ranges::transform(kKnobs, names.begin(), &Knob::name);
  reject_unknown("knob", name, names);
}

void check_consistency(const Settings& settings) {
  if (engine::round_up(settings.initial_size, engine::kMinPage) > settings.limit) {
    detail::reject_argument("initial_size, in whole 2 MiB pages, is above limit");
  }
}

}  // namespace streampool::config
