// Which line of the program made each block, for out-of-memory messages, recordings and reports.
#pragma once

#include <cstdint>
#include <string_view>

#include "streampool/export.h"

namespace streampool {

/// The number that `register_call_site` gives.
using CallSiteId = std::uint32_t;
inline constexpr CallSiteId no_call_site = 0;

/// The texts last as long as the process, and end with a NUL.
struct CallSite {
  std::string_view place;   ///< Such as "train.py:42 in step".
  std::string_view source;  ///< That line's code. It may be empty.
};

/// The same texts give the same number, which forked children keep. Each text is cut to 256 bytes,
/// of which a place keeps its end, and control characters become spaces. Throws Error for an empty
/// place, and past a million sites.
STREAMPOOL_API CallSiteId register_call_site(std::string_view place, std::string_view source = {});
/// Both texts are empty for a number that no site has.
STREAMPOOL_API CallSite call_site(CallSiteId site);

/// Pools that are made from now on call `callback` in each allocation, on the allocating thread,
/// and have no warm path. It must not throw, and of the library may call only the two functions
/// above. Null is the default. Those pools stop calling it once it is replaced, but a call that has
/// begun may outlast that.
STREAMPOOL_API void set_call_site_callback(CallSiteId (*callback)());

/// That of the live block that holds `pointer`, or `no_call_site`.
STREAMPOOL_API CallSiteId call_site_of(const void* pointer);

}  // namespace streampool
