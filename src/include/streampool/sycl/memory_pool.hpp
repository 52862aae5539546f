#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/pool.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/properties.hpp"
#include "streampool/sycl/source.hpp"
#include "streampool/sycl/usm.hpp"

namespace streampool::sycl_ext {

namespace detail {

struct PoolOptions {
  template <typename Properties>
  explicit PoolOptions(const Properties& list)
      : is_zeroed(Properties::template has_property<zero_init>()),
        is_read_only(Properties::template has_property<read_only>()) {
    if constexpr (Properties::template has_property<initial_threshold>()) {
      threshold = list.template get_property<initial_threshold>().value;
    }
    if constexpr (Properties::template has_property<maximum_size>()) {
      maximum = list.template get_property<maximum_size>().value;
    }
    if constexpr (Properties::template has_property<knobs>()) {
      further_knobs = list.template get_property<knobs>().value;
    }
  }

  [[nodiscard]] std::string to_knobs() const {
    std::string text;
    // Of equal settings the last wins.
    if (maximum != 0) text += "limit=" + std::to_string((maximum - 1) / kChunkSize * 2 + 2) + "M,";
    if (threshold && *threshold < kMaxThreshold) {
      text += "release_threshold=" + std::to_string(*threshold) + ",";
    }
    if (is_zeroed) text += "zero_init=true,";
    if (is_read_only) text += "read_only=true,";
    return text + further_knobs;
  }

  /// Programs say SIZE_MAX for "keep everything", as a pool does by default.
  static constexpr std::size_t kMaxThreshold = std::size_t{1} << 46;

  std::optional<std::size_t> threshold;
  /// 0 is none, as in DPC++.
  std::size_t maximum = 0;
  bool is_zeroed = false;
  bool is_read_only = false;
  std::string further_knobs;
};

inline std::shared_ptr<PoolState> make_state(Source& source, const Pool& pool,
                                             const PoolOptions& options) {
  auto state = std::make_shared<PoolState>(source, pool);
  state->threshold = options.threshold.value_or(0);
  state->is_zeroed = options.is_zeroed;
  return state;
}

inline std::shared_ptr<PoolState> open_pool(Source& source, MemoryKind kind,
                                            const PoolOptions& options) {
  source.check_supports(kind);
  if (const std::size_t size = source.memory_size(kind); options.maximum > size) {
    fail(sycl::errc::memory_allocation, "a maximum_size of " + std::to_string(options.maximum) +
                                            " bytes exceeds the " + std::to_string(size) +
                                            " that there are");
  }
  return make_state(source, Pool(source.device(), kind, options.to_knobs()), options);
}

inline std::shared_ptr<PoolState> open_pool_over(const sycl::context& context, void* memory,
                                                 std::size_t size, PoolOptions options) {
  const sycl::usm::alloc usm_kind = sycl_ext::get_pointer_type(memory, context);
  if (usm_kind == sycl::usm::alloc::unknown) {
    fail(sycl::errc::invalid, "a pool's memory must be a USM allocation of its context");
  }
  const MemoryKind kind = to_kind(usm_kind);
  Source& source = Source::of(context, sycl_ext::get_pointer_device(memory, context), kind);
  const Pool pool = Pool::over(source.device(), kind, memory, size, options.to_knobs());
  options.threshold = size;
  std::shared_ptr<PoolState> state = make_state(source, pool, options);
  state->is_over_allocation = true;
  return state;
}

inline Source& host_source(const sycl::context& context, sycl::usm::alloc kind) {
  if (to_kind(kind) != MemoryKind::host) {
    fail(sycl::errc::invalid, "a pool of device or shared memory needs a device");
  }
  return Source::of_host(context);
}

inline Source& device_source(const sycl::context& context, const sycl::device& device,
                             sycl::usm::alloc kind) {
  if (to_kind(kind) == MemoryKind::host) {
    fail(sycl::errc::invalid, "a pool of host memory belongs to a context: give it no device");
  }
  return Source::of_device(context, device);
}

struct PoolAccess;

}  // namespace detail

/// A shared handle to a pool. Dropping the last does not block, and the pool lives on for its
/// blocks.
class memory_pool {  // NOLINT(readability-identifier-naming): SYCL's spelling.
 public:
  /// Of host memory, for every device of the context.
  template <typename Properties = empty_properties_t>
  memory_pool(const sycl::context& context, sycl::usm::alloc kind, const Properties& list = {})
      : state_(detail::with_sycl_errors([&] {
          return detail::open_pool(detail::host_source(context, kind), MemoryKind::host,
                                   detail::PoolOptions(list));
        })) {}

  /// Of device or shared memory.
  template <typename Properties = empty_properties_t>
  memory_pool(const sycl::context& context, const sycl::device& device, sycl::usm::alloc kind,
              const Properties& list = {})
      : state_(detail::with_sycl_errors([&] {
          return detail::open_pool(detail::device_source(context, device, kind),
                                   detail::to_kind(kind), detail::PoolOptions(list));
        })) {}

  template <typename Properties = empty_properties_t>
  memory_pool(const sycl::queue& queue, sycl::usm::alloc kind, const Properties& list = {})
      : memory_pool(kind == sycl::usm::alloc::host
                        ? memory_pool(queue.get_context(), kind, list)
                        : memory_pool(queue.get_context(), queue.get_device(), kind, list)) {}

  /// Over a USM allocation of 64 KiB or more, as Pool::over.
  template <typename Properties = empty_properties_t>
  memory_pool(const sycl::context& context, void* memory, std::size_t size,
              const Properties& list = {})
      : state_(detail::with_sycl_errors([&] {
          return detail::open_pool_over(context, memory, size, detail::PoolOptions(list));
        })) {
    static_assert(!Properties::template has_property<maximum_size>(), "that is `size`");
    static_assert(!Properties::template has_property<initial_threshold>(), "that is `size`");
  }

  [[nodiscard]] sycl::context get_context() const { return state_->source.context(); }
  /// For host memory, the context's first.
  [[nodiscard]] sycl::device get_device() const {
    return get_alloc_kind() == sycl::usm::alloc::host ? get_context().get_devices().front()
                                                      : state_->source.sycl_device();
  }
  [[nodiscard]] sycl::usm::alloc get_alloc_kind() const { return detail::to_sycl(state_->kind); }

  /// The pool keeps at least so much once it has it.
  [[nodiscard]] std::size_t get_threshold() const { return state_->threshold; }
  void increase_threshold_to(std::size_t threshold) {
    if (state_->is_over_allocation) return;
    std::size_t old = state_->threshold;
    while (old < threshold && !state_->threshold.compare_exchange_weak(old, threshold)) {
    }
    if (old >= threshold || threshold <= native().release_threshold()) return;
    detail::with_sycl_errors([&] { native().set_release_threshold(get_threshold()); });
  }

  [[nodiscard]] std::size_t get_reserved_size_current() const { return stats().reserved_bytes; }
  /// A block stops counting when its free is enqueued.
  [[nodiscard]] std::size_t get_used_size_current() const { return stats().requested_bytes; }

  /// streampool's own: the pool itself, for its statistics, trims and limit.
  [[nodiscard]] const Pool& native() const { return state_->pool; }

  friend bool operator==(const memory_pool& a, const memory_pool& b) {
    return a.state_ == b.state_;
  }
  friend bool operator!=(const memory_pool& a, const memory_pool& b) { return !(a == b); }

 private:
  friend detail::PoolAccess;
  explicit memory_pool(std::shared_ptr<detail::PoolState> state) : state_(std::move(state)) {}

  [[nodiscard]] PoolStats stats() const {
    return detail::with_sycl_errors([&] { return native().stats(); });
  }

  std::shared_ptr<detail::PoolState> state_;
};

namespace detail {

struct PoolAccess {
  static const PoolState& state(const memory_pool& pool) { return *pool.state_; }
  static memory_pool default_pool(Source& source, sycl::usm::alloc kind) {
    return memory_pool(source.default_pool(to_kind(kind)));
  }
};

}  // namespace detail

// These two stand for sycl::context::ext_oneapi_get_default_memory_pool.

inline memory_pool get_default_memory_pool(const sycl::context& context, sycl::usm::alloc kind) {
  return detail::with_sycl_errors(
      [&] { return detail::PoolAccess::default_pool(detail::host_source(context, kind), kind); });
}

inline memory_pool get_default_memory_pool(const sycl::context& context, const sycl::device& device,
                                           sycl::usm::alloc kind) {
  return detail::with_sycl_errors([&] {
    return detail::PoolAccess::default_pool(detail::device_source(context, device, kind), kind);
  });
}

}  // namespace streampool::sycl_ext

template <>
struct std::hash<streampool::sycl_ext::memory_pool> {
  std::size_t operator()(const streampool::sycl_ext::memory_pool& pool) const noexcept {
    return std::hash<const void*>()(&pool.native());
  }
};
