// What this backend uses throughout: the engine's types, and the check of a driver's rule.
#pragma once

#include "backends/failures.hpp"
#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::sim {

using engine::Access;
using engine::Address;
using engine::Advice;
using engine::EventHandle;
using engine::Extent;
using engine::Failure;
using engine::LockGuard;
using engine::MemoryKind;
using engine::Mutex;
using engine::PageHandle;
using engine::QueueHandle;
using engine::Reach;

/// Where the rule is broken, a real driver would fail, or worse.
inline void require(bool holds, const char* rule) {
  if (!holds) throw_driver_failure("simulated driver: {}", rule);
}

}  // namespace streampool::sim
