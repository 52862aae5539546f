#include "test/oracle/contents.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace streampool::oracle {

// Gives the first run that starts at or above `position`.
Contents::Runs::iterator Contents::split_at(Address position) {
  const auto above = runs_.lower_bound(position);
  if (above == runs_.begin() || std::prev(above)->second.end <= position) return above;
  auto& [start, below] = *std::prev(above);
  return runs_.emplace_hint(
      above, position, Run{std::exchange(below.end, position), below.label + (position - start)});
}

void Contents::write_physical(Extent physical, Label label) {
  split_at(physical.address);
  const auto end = split_at(physical.end());
  runs_.erase(runs_.lower_bound(physical.address), end);
  runs_[physical.address] = {physical.end(), label};
}

void Contents::write(Extent memory, Label label) {
  for (const Extent physical : bytes_.physical(memory)) {
    write_physical(physical, std::exchange(label, label + physical.size));
  }
}

Contents::Label Contents::write_anew(Extent memory) {
  write(memory, next_label_);
  return std::exchange(next_label_, next_label_ + memory.size);
}

void Contents::zero(Extent memory) {
  for (const Extent physical : bytes_.physical(memory)) {
    write_physical(physical, kZeros + physical.address);
  }
}

void Contents::copy(Address to, Extent from) {
  // Bytes with no label are copied too, and leave nothing of what was there.
  write_anew({to, from.size});
  for (const Extent physical : bytes_.physical(from)) {
    split_at(physical.address);
    const auto end = split_at(physical.end());
    for (const auto& [start, run] : Runs(runs_.lower_bound(physical.address), end)) {
      write({to + (start - physical.address), run.end - start}, run.label);
    }
    to += physical.size;
  }
}

bool Contents::holds_physical(Extent physical, Label label) {
  Address reached = physical.address;
  for (auto next = split_at(reached); reached < physical.end(); reached = (next++)->second.end) {
    if (next == runs_.end() || next->first != reached) return false;
    if (next->second.label != label + (reached - physical.address)) return false;
  }
  return true;
}

bool Contents::holds(Extent memory, Label label) {
  return std::ranges::all_of(bytes_.physical(memory), [&](Extent physical) {
    return holds_physical(physical, std::exchange(label, label + physical.size));
  });
}

bool Contents::is_zero(Extent memory) {
  return std::ranges::all_of(bytes_.physical(memory), [&](Extent physical) {
    return holds_physical(physical, kZeros + physical.address);
  });
}

}  // namespace streampool::oracle
