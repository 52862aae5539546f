#include "src/config/knobs.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "src/base/errors.hpp"
#include "src/config/text.hpp"

namespace streampool::config {
namespace {

using enum Placement;
using detail::reject_argument;
using engine::Settings;

struct Input {
  std::string_view text;
  std::string lower;  // The same in lower case.
  const MemorySize& whole;
};

Value none() { return {"none", nullptr}; }
Value word(const std::string& text) { return {text, text}; }
Value automatic() { return word("auto"); }

// The types that knobs have: how each is read, and how it is shown.

/// Bytes, or a percentage of the memory.
struct Size {
  static std::size_t parse(const Input& input) {
    return parse_size_or_percentage(input.lower, input.whole);
  }
  static Value show(std::size_t bytes) { return {format_size(bytes), bytes}; }
};

/// Never a percentage.
template <std::size_t kMost>
struct SizeUpTo : Size {
  static std::size_t parse(const Input& input) {
    const std::size_t bytes = parse_size(input.lower);
    if (bytes > kMost) reject_argument("the most is " + format_size(kMost));
    return bytes;
  }
};

struct Cap {
  static std::size_t parse(const Input& input) {
    return input.lower == "none" ? engine::kUnlimited : Size::parse(input);
  }
  static Value show(std::size_t bytes) {
    return bytes == engine::kUnlimited ? none() : Size::show(bytes);
  }
};

struct Count {
  static std::size_t parse(const Input& input) { return parse_count(input.text); }
  static Value show(std::size_t count) { return {std::to_string(count), count}; }
};

/// A value of `Type`, or the word of `kUnset` for an empty optional.
template <typename Type, Value (*kUnset)()>
struct Or {
  using Optional = std::optional<decltype(Type::parse(std::declval<Input>()))>;

  static Optional parse(const Input& input) {
    if (input.lower == kUnset().text) return std::nullopt;
    return Type::parse(input);
  }
  static Value show(Optional value) { return value ? Type::show(*value) : kUnset(); }
};

struct Time {
  static std::chrono::nanoseconds parse(const Input& input) { return parse_time(input.lower); }
  static Value show(std::chrono::nanoseconds time) {
    return {format_time(time), std::chrono::duration<double>(time).count()};
  }
};

struct Flag {
  static bool parse(const Input& input) {
    const std::optional<bool> flag = as_flag(input.lower);
    if (!flag) reject_argument("expected true or false");
    return *flag;
  }
  static Value show(bool flag) { return {flag ? "true" : "false", flag}; }
};

struct Mapping {
  static engine::Mapping parse(const Input& input) {
    if (input.lower == "auto") return engine::Mapping::kAuto;
    if (input.lower == "single") return engine::Mapping::kSingle;
    const std::optional<bool> flag = as_flag(input.lower);
    if (!flag) reject_argument("expected auto, on, off or single");
    return *flag ? engine::Mapping::kOn : engine::Mapping::kOff;
  }
  static Value show(engine::Mapping mapping) {
    if (mapping == engine::Mapping::kAuto) return automatic();
    if (mapping == engine::Mapping::kSingle) return word("single");
    return word(mapping == engine::Mapping::kOn ? "on" : "off");
  }
};

struct RecordPath {
  static std::string parse(const Input& input) {
    const std::optional<bool> flag = as_flag(input.lower);
    if (input.lower == "none" || flag == false) return {};
    if (input.text.empty() || input.text.ends_with('/') || flag) {
      reject_argument("expected a file's path, or none");
    }
    return std::string(input.text);
  }
  static Value show(const std::string& path) { return path.empty() ? none() : word(path); }
};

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
            field_of(config, kField) = Type::parse({text, lower_case(text), whole});
          },
          [](const Config& config) { return Type::show(field_of(config, kField)); }};
}

constexpr std::array kKnobs{
    knob<&Settings::limit, Cap, kRecorded>(
        "limit", "A hard cap on reserved bytes. `Pool::set_limit` changes it"),
    knob<&Settings::overflow, Size, kRecorded>(
        "overflow",
        "For mapped device memory only. Up to so much host memory backs the blocks for which the "
        "device has no room, in place of out-of-memory"),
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
    knob<&Settings::release_after, Or<Time, none>>(
        "release_after",
        "Memory that has not been needed for this time goes back. The pool gets a thread, which "
        "looks four times in each period"),
    knob<&Settings::mapping, Mapping, kImplied>(
        "mapping",
        "For device memory only. `on`: the heap is mapped pages, which can be stitched. `off`: "
        "segments, which are plain driver allocations. `single`: each segment is one mapped "
        "handle, which NCCL can "
        "register. `auto` is `on` for GPUs that can map, and `off` on the host backend and where a "
        "Level Zero GPU could have a peer"),
    knob<&Settings::max_pending, Or<Cap, automatic>, kRecorded>(
        "max_pending",
        "Once more freed memory than this awaits other queues, a queue waits for some of it "
        "before the pool grows. With `auto` a queue waits only when the pool cannot grow"),
    knob<&Settings::max_wait, Time>(
        "max_wait",
        "How long the host waits for pending memory before it reports out-of-memory. `0` never "
        "blocks"),
    knob<&Config::pooling, Flag, kImplied>(
        "pooling",
        "With `false` nothing is cached: it is `max_poolable_size=0`. That is the default for "
        "Level Zero's shared memory"),
    knob<&Settings::max_poolable_size, Cap, kRecorded>(
        "max_poolable_size",
        "A larger block is a driver allocation of its own, which goes back once the work before "
        "its free is done"),
    knob<&Settings::capacity, Or<Count, automatic>, kRecorded>(
        "capacity",
        "How many free blocks of one bucket a queue keeps for itself, and how many large ones. "
        "`auto` is also the most: about 256 KiB of each bucket, and 7 large ones"),
    knob<&Settings::min_growth, SizeUpTo<engine::kMaxRequest>, kRecorded>(
        "slab_size",
        "The least that the pool takes from the driver at a time, if there is room. It counts in "
        "whole pages of 2 MiB. Above `2M`, blocks of all sizes share those pages"),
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
    knob<&Config::record, RecordPath>(
        "record", "A file to write the pool's trace to. `%p` stands for the process id"),
    knob<&Config::streams_outlive_pool, Flag>(
        "streams_outlive_pool",
        "The calls of `cuda_streams.h` take every stream to make the promises of a Queue. They "
        "read it at their first use of a device; in code it has no effect"),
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
    reject_argument("initial_size, in whole 2 MiB pages, is above limit");
  }
}

}  // namespace streampool::config
