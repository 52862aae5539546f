// The properties of a memory_pool, which go in Intel's own `properties` list.
#pragma once

#include <cstdint>
#include <string>
#include <sycl/ext/oneapi/experimental/async_alloc/memory_pool.hpp>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/sycl/errors.hpp"

namespace streampool::sycl_ext {

namespace detail {

/// DPC++ sorts a list by these numbers, and has no public way to add one. They follow its last.
template <typename Property, std::uint32_t Number>
using AddedProperty = intel::detail::run_time_property_key<
    Property, static_cast<intel::detail::PropKind>(intel::detail::PropKind::PropKindSize + Number)>;

}  // namespace detail

using detail::intel::empty_properties_t;
using detail::intel::initial_threshold;
using detail::intel::maximum_size;
using detail::intel::properties;
using detail::intel::zero_init;

// NOLINTBEGIN(readability-identifier-naming): SYCL's spelling.

/// A promise that kernels never write the pool's memory.
struct read_only : detail::AddedProperty<read_only, 0> {
  read_only() {}  // NOLINT(modernize-use-equals-default): an aggregate's base would be private.

  friend bool operator==(const read_only&, const read_only&) { return true; }
  friend bool operator!=(const read_only&, const read_only&) { return false; }
};
using read_only_key = read_only;

/// streampool's own: settings such as "max_idle=1G". They override the other properties.
struct knobs : detail::AddedProperty<knobs, 1> {
  explicit knobs(std::string text) : value(std::move(text)) {}

  friend bool operator==(const knobs& a, const knobs& b) { return a.value == b.value; }
  friend bool operator!=(const knobs& a, const knobs& b) { return !(a == b); }

  std::string value;
};
using knobs_key = knobs;

// NOLINTEND(readability-identifier-naming)

// Where the extension's specification has them, unlike DPC++.
namespace property {
using namespace detail::intel::property;  // NOLINT(google-build-using-namespace)
namespace memory_pool {
using sycl_ext::initial_threshold;
using sycl_ext::maximum_size;
using sycl_ext::read_only;
using sycl_ext::zero_init;
}  // namespace memory_pool
}  // namespace property

}  // namespace streampool::sycl_ext
