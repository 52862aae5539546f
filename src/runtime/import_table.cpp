#include "src/runtime/import_table.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <shared_mutex>

#include "pool/base/address_map.hpp"
#include "pool/base/scope_guard.hpp"

namespace streampool::detail {

using engine::Address;
using engine::Extent;

void ImportTable::add(engine::ImportProvider& provider, Extent range) {
  const engine::LockGuard lock(change_mutex_);
  provider_ = &provider;
  const auto added = ranges_.emplace(range.address, range.size);
  engine::ScopeGuard adding([&] {
    assume_held(change_mutex_);
    ranges_.erase(added);
    update_spans(range);
  });
  update_spans(range);
  adding.dismiss();
}

bool ImportTable::remove(Address start, std::optional<std::size_t> size) {
  engine::LockGuard lock(change_mutex_);
  if (find_range(start, size) == ranges_.end()) return false;
  // With no lock, since the work may depend on what other threads are yet to import.
  lock.unlock();
  await_work_();
  lock.lock();
  const auto found = find_range(start, size);
  if (found == ranges_.end()) return false;
  const Extent range{found->first, found->second};
  ranges_.erase(found);
  update_spans(range);
  return true;
}

void ImportTable::release_all() {
  const engine::LockGuard lock(change_mutex_);
  ranges_.clear();
  while (!spans_.empty()) update_spans({spans_.begin()->first, spans_.begin()->second.size});
}

void ImportTable::copy(engine::CommandProvider& commands, engine::QueueHandle queue, Extent to,
                       Address from) {
  std::shared_lock lock(mutex_);
  assume_held(mutex_);
  while (changing_.overlaps(to) || changing_.overlaps({from, to.size})) changed_.wait(lock);
  for (std::size_t done = 0; done < to.size;) {
    const std::size_t part = std::min(
        {to.size - done, bytes_to_boundary(to.address + done), bytes_to_boundary(from + done)});
    commands.copy(queue, to.address + done, from + done, part);
    done += part;
  }
}

ImportTable::Ranges::iterator ImportTable::find_range(Address start,
                                                      std::optional<std::size_t> size) {
  const auto [first, last] = ranges_.equal_range(start);
  for (auto next = last; next != first;) {
    if (--next; next->second == size.value_or(next->second)) return next;
  }
  return ranges_.end();
}

// The first span that ends above `address`.
ImportTable::Spans::const_iterator ImportTable::first_span_after(Address address) const {
  const auto holding = engine::find_containing(spans_, address, std::mem_fn(&Span::size));
  return holding != spans_.end() ? holding : spans_.upper_bound(address);
}

std::size_t ImportTable::bytes_to_boundary(Address address) const {
  const auto span = first_span_after(address);
  if (span == spans_.end()) return std::numeric_limits<std::size_t>::max();
  return (span->first > address ? span->first : span->first + span->second.size) - address;
}

Extent ImportTable::whole_granules(Extent range) const {
  const Address start = engine::round_down(range.address, provider_->granularity());
  return {start, engine::round_up(range.end(), provider_->granularity()) - start};
}

std::vector<Extent> ImportTable::join_ranges_in(Extent area) const {
  std::vector<Extent> joined;
  const auto end = ranges_.lower_bound(area.end());
  for (auto next = ranges_.lower_bound(area.address); next != end; ++next) {
    const Extent range = whole_granules({next->first, next->second});
    if (joined.empty() || range.address >= joined.back().end()) joined.push_back(range);
    joined.back().size = std::max(joined.back().size, range.end() - joined.back().address);
  }
  return joined;
}

// The range in whole granules, widened to cover the spans that it overlaps.
Extent ImportTable::area_around(Extent range) const {
  const Extent area = whole_granules(range);
  const auto first = first_span_after(area.address);
  const auto last = spans_.lower_bound(area.end());
  if (first == last) return area;
  const Address start = std::min(area.address, first->first);
  const auto& [final_start, final_span] = *std::prev(last);
  return {start, std::max(area.end(), final_start + final_span.size) - start};
}

void ImportTable::set_changing(Extent area) {
  const engine::LockGuard lock(mutex_);
  changing_ = area;
  changed_.notify_all();
}

// A span shrinks with its ranges: left as it was, it would pin pages that the program has freed.
void ImportTable::update_spans(Extent changed) {
  const Extent area = area_around(changed);
  const std::vector<Extent> wanted = join_ranges_in(area);
  set_changing(area);
  const engine::ScopeGuard changing([&] { set_changing({}); });
  release_spans(area, wanted);

  // All are listed before any can fail, so that every range lies in a span whatever happens.
  std::vector<Spans::iterator> added;
  engine::LockGuard lock(mutex_);
  for (const Extent extent : wanted) {
    const auto [span, is_new] = spans_.try_emplace(extent.address, Span{extent.size});
    if (is_new) added.push_back(span);
  }
  lock.unlock();
  for (const Spans::iterator span : added) {
    if (provider_->import_range({span->first, span->second.size}))
      span->second.importer = provider_;
  }
}

void ImportTable::release_spans(Extent area, const std::vector<Extent>& kept) {
  bool has_waited = false;
  const auto end = spans_.lower_bound(area.end());
  for (auto span = spans_.lower_bound(area.address); span != end;) {
    const Extent extent{span->first, span->second.size};
    if (std::ranges::find(kept, extent) != kept.end()) {
      ++span;
      continue;
    }
    if (span->second.importer != nullptr) {
      if (!std::exchange(has_waited, true)) await_work_();
      span->second.importer->release_range(extent);
    }
    const engine::LockGuard lock(mutex_);
    span = spans_.erase(span);
  }
}

}  // namespace streampool::detail
