// SYCL's allocation calls and Intel's memory extensions, on streampool's pools. It needs DPC++.
//
// A program ports by changing its alias:
//
//     namespace syclex = streampool::sycl_ext;  // Was sycl::ext::oneapi::experimental.
#pragma once

#include "streampool/sycl/async_alloc.hpp"
#include "streampool/sycl/command_groups.hpp"
#include "streampool/sycl/memory_pool.hpp"
#include "streampool/sycl/usm.hpp"
#include "streampool/sycl/usm_allocator.hpp"
#include "streampool/sycl/virtual_mem.hpp"

namespace streampool::sycl_ext {

// Every name that this namespace does not declare is Intel's own, so the alias serves for those
// too.
using namespace ::sycl::ext::oneapi::experimental;  // NOLINT(google-build-using-namespace)

}  // namespace streampool::sycl_ext
