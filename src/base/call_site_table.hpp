// The process's call sites, and the program's callback for finding them.
#pragma once

#include "pool/base/call_site.hpp"

namespace streampool::detail {

/// For a new pool's settings. Null while the program has set no callback.
engine::CallSiteFinder call_site_finder();

}  // namespace streampool::detail
