// How Intel's driver shows a mapping to another root device: each one by itself, at an address of
// the driver's choosing, and found again by nothing but where the mapping starts.
#include <sys/mman.h>

#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

template <typename Predicate>
void drop_views_if(Predicate is_dropped) {
  std::erase_if(state().peer_views, [&](const auto& entry) {
    const auto& [key, view] = entry;
    return is_dropped(key.second, view) && munmap(view.range.pointer(), view.range.size) == 0;
  });
}

}  // namespace

bool needs_view(const Device& device, const Region& region) {
  return !profile().peer_mappings && region.physical != nullptr &&
         region.device->root != device.root;
}

Range view_of(const Device& device, const Region& mapping) {
  PeerView& view = state().peer_views[{device.root, mapping.range.begin}];
  if (view.context == nullptr) {
    view = {map_file(nullptr, mapping.in_file, PROT_READ | PROT_WRITE), mapping.context};
  }
  return view.range;
}

Range as_seen_by(const Device& device, Range range) {
  const Region* region = state().regions.holding(range.begin);
  if (region == nullptr || !needs_view(device, *region)) return range;
  const Range view = view_of(device, *region);
  const Range seen = {view.begin + (range.begin - region->range.begin), range.size};
  require(view.holds(seen), "a peer's command runs out of the one mapping that it sees");
  return seen;
}

void drop_views_at(Address start) {
  drop_views_if([&](Address address, const PeerView& /*view*/) { return address == start; });
}

void drop_views_of(const Context& context) {
  drop_views_if(
      [&](Address /*address*/, const PeerView& view) { return view.context == &context; });
}

}  // namespace streampool::test::ze
