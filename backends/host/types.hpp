// The engine's types that this backend uses throughout.
#pragma once

#include "backends/failures.hpp"
#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::host {

using engine::Access;
using engine::Address;
using engine::EventHandle;
using engine::Extent;
using engine::Failure;
using engine::LockGuard;
using engine::Mutex;
using engine::PageHandle;
using engine::QueueHandle;

}  // namespace streampool::host
