#include "pool/block_map.hpp"

#include <sys/mman.h>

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

Block* BlockMap::find_covering(Address address, Address floor) noexcept {
  for (Address probe = address;; probe = round_down(probe, kSlabStep) - 1) {
    Block* const block = find(probe);
    if (block != nullptr && block->address <= address) {
      return address - block->address < block->size ? block : nullptr;
    }
    if (round_down(probe, kSlabStep) <= floor) return nullptr;
  }
}

}  // namespace streampool::engine
