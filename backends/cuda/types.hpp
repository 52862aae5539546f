// The engine's types that this backend uses throughout.
#pragma once

#include "backends/failures.hpp"
#include "pool/base/mutex.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::cuda {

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
using engine::ScopeGuard;

}  // namespace streampool::cuda
