#include "pool/heap/block_map.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace streampool::engine {
namespace {

// Nodes are mostly empty: straight from mmap, only the parts that are written take memory. They
// stay for good, since readers hold no lock.
template <typename Node>
Node& ensure(std::atomic<Node*>& link) {
  Node* node = link.load(std::memory_order_acquire);
  if (node != nullptr) return *node;
  void* const zeroes =
      mmap(nullptr, sizeof(Node), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (zeroes == MAP_FAILED) throw std::bad_alloc();
  if (link.compare_exchange_strong(node, static_cast<Node*>(zeroes))) {
    return *static_cast<Node*>(zeroes);
  }
  munmap(zeroes, sizeof(Node));
  return *node;
}

}  // namespace

constinit BlockMap::Branch BlockMap::low_branch_{};
constinit decltype(BlockMap::root_) BlockMap::root_{};

void BlockMap::prepare(Extent extent) {
  for (Address leaf = extent.address >> kLeafShift; leaf <= (extent.end() - 1) >> kLeafShift;
       ++leaf) {
    Branch& branch = leaf < kNodeSize ? low_branch_ : ensure(root_[leaf >> kNodeBits]);
    ensure(branch[leaf % kNodeSize]);
  }
}

Address BlockMap::nearest_entry(Address address, Address floor) noexcept {
  floor = round_down(floor, kSlabStep);
  for (;;) {
    const Address lowest = std::max(round_down(address, Address{1} << kLeafShift), floor);
    if (const Entry* entry = entry_of(address)) {
      for (Address left = (address - lowest) >> kEntryBits;; --left, --entry) {
        if (entry->load(std::memory_order_relaxed) != 0) {
          return std::min(address, lowest + (left << kEntryBits) + kSlabStep - 1);
        }
        if (left == 0) break;
      }
    }
    if (lowest == floor) return 0;
    address = lowest - 1;
  }
}

}  // namespace streampool::engine
