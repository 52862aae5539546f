#include "pool/pause/live_spans.hpp"

#include <algorithm>

namespace streampool::engine {

static_assert(LiveSpans::kLargestGap < kMinPage, "no span may cross a page that has gone back");

LiveSpans::LiveSpans(std::vector<Extent> blocks) {
  std::ranges::sort(blocks, {}, &Extent::address);
  for (const Extent block : blocks) {
    if (spans_.empty() || block.address - spans_.back().extent.end() > kLargestGap) {
      spans_.push_back({{block.address, 0}, bytes_});
    }
    Extent& span = spans_.back().extent;
    const std::size_t added = block.end() - span.end();
    span.size += added;
    bytes_ += added;
  }
}

void LiveSpans::for_each_in(Extent pages,
                            const std::function<void(Extent, std::size_t)>& visit) const {
  if (pages.size == 0) return;
  auto next = std::ranges::upper_bound(spans_, pages.address, {},
                                       [](const Span& span) { return span.extent.end(); });
  for (; next != spans_.end() && next->extent.address < pages.end(); ++next) {
    const Address start = std::max(next->extent.address, pages.address);
    visit({start, std::min(next->extent.end(), pages.end()) - start},
          next->offset + (start - next->extent.address));
  }
}

}  // namespace streampool::engine
