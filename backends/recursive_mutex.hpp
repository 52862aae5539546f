#pragma once

#include <mutex>

#include "pool/base/mutex.hpp"

namespace streampool {

class SP_CAPABILITY RecursiveMutex : public std::recursive_mutex {};

}  // namespace streampool
