// For every physical byte: whether a block holds it, and which work may still touch it.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <stdexcept>
#include <vector>

#include "pool/provider/backend.hpp"
#include "test/oracle/order.hpp"

namespace streampool::oracle {

using engine::Address;
using engine::Extent;

/// A broken guarantee.
class Finding : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Each call throws Finding if what it is told of is unsafe.
class Bytes {
 public:
  struct Page {
    /// On a scale of the oracle's own, on which no position is used twice.
    Extent physical;
    /// Counts up as the program opens pools. kHostCopies stands for none.
    std::size_t pool = 0;
  };
  static constexpr unsigned kEveryDevice = ~0U;
  static constexpr std::size_t kHostCopies = 0;
  /// Added to a pool's number, for its host pages.
  static constexpr std::size_t kOverflow = std::size_t{1} << 32;

  explicit Bytes(Order& order) : order_(order) {}

  // What the driver is asked to do. A page is known by its physical address.
  Address create(std::size_t size, std::size_t pool);
  void destroy(Address page);
  /// `devices` has a bit for each that can reach it.
  void map(Extent where, Address page, unsigned devices);
  void set_access(Extent mappings, int device, bool is_granted);
  /// A pause may take memory from under graphs, since the program launches none meanwhile.
  void unmap(Extent mappings, bool is_pausing = false);
  [[nodiscard]] Address page_at(Address address) const;

  // What the program does.
  void allocate(Extent block, Actor actor, Framework framework, Actor followed);
  void touch(Extent block, Actor actor, bool is_declared = true);
  /// Takes back a `free` that was refused.
  void keep(Extent block);
  /// `framework` alone may have the memory while undeclared work on the block is pending.
  void free(Extent block, Framework framework);

  /// No block holds the memory, and all work on it comes before the actor's next, but for what
  /// `framework` has left undeclared. The actor's work is taken to come after `followed`'s.
  void require_available(Extent memory, Actor actor, Framework framework = 0,
                         Actor followed = Order::kHost);
  /// All work on the memory, but that of graphs, comes before the actor's next.
  void require_idle(Extent memory, Actor actor);
  /// For the pages that a paused pool has left to be given back later.
  void forget_graph_work(std::size_t pool);
  std::vector<Extent> physical(Extent addresses);
  [[nodiscard]] const std::map<Address, Page>& pages() const { return pages_; }
  [[nodiscard]] std::size_t bytes_of(std::size_t pool) const;
  /// Adds the pages behind as much of `addresses` as is mapped.
  void collect_pages(Extent addresses, std::set<Address>& pages) const;

 private:
  struct Mapping {
    std::size_t size = 0;
    Address page = 0;
    unsigned devices = 0;
  };
  struct Use {
    Work work;
    /// The address that it goes through, less the physical one.
    Address offset = 0;
    bool is_declared = true;
    /// The framework's queue that freed its block, if it is undeclared.
    Framework excused = 0;
  };
  struct Stretch {
    Address end = 0;
    bool is_held = false;
    std::vector<Use> uses;
  };
  using Stretches = std::map<Address, Stretch>;

  template <typename Visit>
  void for_each_piece(Extent addresses, Visit visit);
  template <typename Visit>
  void for_each_stretch(Extent physical, Visit visit);
  Stretches::iterator split_at(Address position);
  void cover(Extent physical);
  void add(std::vector<Use>& uses, Use use) const;
  void set_held(Extent block, bool is_held);

  Order& order_;
  Address next_physical_ = engine::kMinPage;
  std::map<Address, Page> pages_;
  std::map<std::size_t, std::size_t> bytes_by_pool_;
  std::map<Address, Mapping> mappings_;
  Stretches stretches_;
  /// The program's blocks, by the addresses that it has for them.
  std::map<Address, Address> block_ends_;
};

}  // namespace streampool::oracle
