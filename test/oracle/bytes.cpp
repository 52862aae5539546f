#include "test/oracle/bytes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

namespace streampool::oracle {
namespace {

[[noreturn]] void fail(std::string_view what, Extent memory) {
  throw Finding(fmt::format("{}: {} bytes at {:#x}", what, memory.size, memory.address));
}

}  // namespace

template <typename Visit>
void Bytes::for_each_piece(Extent addresses, Visit visit) {
  auto next = mappings_.upper_bound(addresses.address);
  if (next == mappings_.begin()) fail("not mapped", addresses);
  --next;
  for (Address at = addresses.address; at < addresses.end(); ++next) {
    if (next == mappings_.end() || !Extent{next->first, next->second.size}.contains(at)) {
      fail("not mapped", addresses);
    }
    const auto& [start, mapping] = *next;
    const Address end = std::min(addresses.end(), start + mapping.size);
    const Address offset = start - mapping.page;
    visit(Extent{at - offset, end - at}, offset, next->second);
    at = end;
  }
}

template <typename Visit>
void Bytes::for_each_stretch(Extent physical, Visit visit) {
  for (auto next = split_at(physical.address), end = split_at(physical.end()); next != end;
       ++next) {
    visit(next->second);
  }
}

// Gives the first stretch that starts at or above `position`.
Bytes::Stretches::iterator Bytes::split_at(Address position) {
  const auto above = stretches_.lower_bound(position);
  if (above == stretches_.begin() || std::prev(above)->second.end <= position) return above;
  Stretch& below = std::prev(above)->second;
  const auto upper = stretches_.emplace_hint(above, position, below);
  below.end = position;
  return upper;
}

// Fills the gaps with stretches, and joins those on which no work is left.
void Bytes::cover(Extent physical) {
  const auto end = split_at(physical.end());
  Address reached = physical.address;
  const auto fill_up_to = [&](Address position) {
    if (reached < position) stretches_.emplace(reached, Stretch{position});
  };
  for (auto next = split_at(physical.address); next != end && next->first < physical.end();) {
    std::erase_if(next->second.uses, [&](const Use& use) { return order_.is_done(use.work); });
    if (next->second.uses.empty() && !next->second.is_held) {
      next = stretches_.erase(next);
      continue;
    }
    fill_up_to(next->first);
    reached = (next++)->second.end;
  }
  fill_up_to(physical.end());
}

void Bytes::add(std::vector<Use>& uses, Use use) const {
  std::erase_if(uses, [&](const Use& old) {
    return order_.is_done(old.work) ||
           (old.work.actor == use.work.actor && old.offset == use.offset &&
            (use.is_declared || !old.is_declared));
  });
  uses.push_back(use);
}

Address Bytes::create(std::size_t size, std::size_t pool) {
  const Address page = std::exchange(next_physical_, next_physical_ + size);
  pages_[page] = {{page, size}, pool};
  bytes_by_pool_[pool] += size;
  return page;
}

void Bytes::destroy(Address page) {
  const Page gone = pages_.extract(page).mapped();
  bytes_by_pool_[gone.pool] -= gone.physical.size;
  stretches_.erase(stretches_.lower_bound(page), stretches_.lower_bound(gone.physical.end()));
}

void Bytes::map(Extent where, Address page, unsigned devices) {
  mappings_[where.address] = {where.size, page, devices};
}

void Bytes::set_access(Extent mappings, int device, bool is_granted) {
  for_each_piece(mappings, [&](Extent /*physical*/, Address /*offset*/, Mapping& mapping) {
    mapping.devices &= ~(1U << device);
    if (is_granted) mapping.devices |= 1U << device;
  });
}

void Bytes::unmap(Extent mappings, bool is_pausing) {
  const auto block = block_ends_.lower_bound(mappings.end());
  if (block != block_ends_.begin() && std::prev(block)->second > mappings.address) {
    fail("unmapped under a live block", mappings);
  }
  for_each_piece(mappings, [&](Extent physical, Address offset, const Mapping& /*mapping*/) {
    for_each_stretch(physical, [&](const Stretch& stretch) {
      for (const Use& use : stretch.uses) {
        if (is_pausing && order_.graph_of(use.work.actor) != 0) continue;
        if (use.offset == offset && !order_.is_done(use.work)) {
          fail("unmapped under pending work", mappings);
        }
      }
    });
  });
  mappings_.erase(mappings_.lower_bound(mappings.address), mappings_.lower_bound(mappings.end()));
}

Address Bytes::page_at(Address address) const {
  return std::prev(mappings_.upper_bound(address))->second.page;
}

void Bytes::require_available(Extent memory, Actor actor, Framework framework, Actor followed) {
  for_each_piece(memory, [&](Extent physical, Address /*offset*/, const Mapping& /*mapping*/) {
    for_each_stretch(physical, [&](const Stretch& stretch) {
      if (stretch.is_held) fail("overlaps a live block", memory);
      for (const Use& use : stretch.uses) {
        if (order_.precedes(use.work, actor) || order_.precedes(use.work, followed) ||
            (framework != 0 && use.excused == framework)) {
          continue;
        }
        fail(use.is_declared ? "reused under pending work" : "reused under undeclared work",
             memory);
      }
    });
  });
}

void Bytes::require_idle(Extent memory, Actor actor) {
  for (const Extent piece : physical(memory)) {
    for_each_stretch(piece, [&](const Stretch& stretch) {
      for (const Use& use : stretch.uses) {
        if (order_.graph_of(use.work.actor) == 0 && !order_.precedes(use.work, actor)) {
          fail("saved or restored under pending work", memory);
        }
      }
    });
  }
}

void Bytes::forget_graph_work(std::size_t pool) {
  const auto is_graphs = [&](const Use& use) { return order_.graph_of(use.work.actor) != 0; };
  for (const auto& [address, page] : pages_) {
    if (page.pool != pool) continue;
    for_each_stretch(page.physical,
                     [&](Stretch& stretch) { std::erase_if(stretch.uses, is_graphs); });
  }
}

std::vector<Extent> Bytes::physical(Extent addresses) {
  std::vector<Extent> pieces;
  for_each_piece(addresses, [&](Extent piece, Address /*offset*/, const Mapping& /*mapping*/) {
    pieces.push_back(piece);
  });
  return pieces;
}

void Bytes::allocate(Extent block, Actor actor, Framework framework, Actor followed) {
  require_available(block, actor, framework, followed);
  keep(block);
}

void Bytes::keep(Extent block) {
  set_held(block, true);
  block_ends_[block.address] = block.end();
}

void Bytes::free(Extent block, Framework framework) {
  for_each_piece(block, [&](Extent physical, Address /*offset*/, const Mapping& /*mapping*/) {
    for_each_stretch(physical, [&](Stretch& stretch) {
      for (Use& use : stretch.uses) {
        if (!use.is_declared && use.excused == 0) use.excused = framework;
      }
    });
  });
  set_held(block, false);
  block_ends_.erase(block.address);
}

void Bytes::set_held(Extent block, bool is_held) {
  for_each_piece(block, [&](Extent physical, Address /*offset*/, const Mapping& /*mapping*/) {
    if (is_held) cover(physical);
    for_each_stretch(physical, [&](Stretch& stretch) {
      if (std::exchange(stretch.is_held, is_held) == is_held) fail("overlaps a live block", block);
    });
  });
}

void Bytes::touch(Extent block, Actor actor, bool is_declared) {
  const Work work = order_.enqueue(actor);
  for_each_piece(block, [&](Extent physical, Address offset, const Mapping& mapping) {
    if (((mapping.devices >> order_.device_of(actor)) & 1) == 0) fail("out of reach", block);
    cover(physical);
    for_each_stretch(physical, [&](Stretch& stretch) {
      add(stretch.uses, {work, offset, is_declared});
    });
  });
}

std::size_t Bytes::bytes_of(std::size_t pool) const {
  const auto found = bytes_by_pool_.find(pool);
  return found != bytes_by_pool_.end() ? found->second : 0;
}

void Bytes::collect_pages(Extent addresses, std::set<Address>& pages) const {
  auto next = mappings_.upper_bound(addresses.address);
  if (next != mappings_.begin()) --next;
  for (; next != mappings_.end() && next->first < addresses.end(); ++next) {
    if (addresses.overlaps({next->first, next->second.size})) pages.insert(next->second.page);
  }
}

}  // namespace streampool::oracle
