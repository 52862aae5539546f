#include "streampool/call_sites.hpp"

#include <bit>
#include <optional>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/memory.hpp"

namespace streampool {

CallSiteId call_site_of(const void* pointer) {
  const std::optional<PointerInfo> info = pointer_info(pointer);
  if (!info || !info->pool) return no_call_site;
  detail::ManagedPool& pool = detail::Access::state(*info->pool)->engine();
  return detail::translate_errors(
      [&] { return pool.call_site_of(std::bit_cast<engine::Address>(info->base)); });
}

}  // namespace streampool
