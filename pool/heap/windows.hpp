#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "pool/heap/heaps.hpp"
#include "pool/order/reuse_filter.hpp"

namespace streampool::engine {

/// Scattered pages of the heaps, mapped a second time, side by side. It owns none of them: a block
/// that is reached through it takes the pieces from the heaps, from the first one on.
struct Window {
  using Id = std::uint32_t;
  static constexpr Id kNone = 0;

  /// The parts of a window that was split share it.
  std::shared_ptr<const Extent> reservation;
  /// Its share of that: its pages, and then room for more.
  Extent addresses;
  /// Where its block starts, which may be within the first page.
  Address start = 0;
  /// The sum of the pieces.
  std::size_t size = 0;
  /// Each ends where a page does. All but the first start where one does.
  std::vector<Extent> pieces;

  Id id = kNone;
  bool is_in_use = false;
  /// Covers all work through it, since each block in it inherits the one before's fences.
  Fence fence;
  std::uint64_t last_use = 0;
  /// Of its latest block. A use for the same size is a sign of work that repeats.
  std::size_t last_size = 0;
  /// How many more such uses pay back a part of what it has cost, and how much each does.
  std::size_t repayments_left = 0;
  std::size_t repayment = 0;

  [[nodiscard]] Address end() const { return start + size; }
};

/// The windows that a pool keeps. It makes no driver call and has no lock.
class Windows {
 public:
  /// Pages that have just been mapped for a request of `size` bytes.
  struct Mapped {
    std::vector<Extent> pieces;
    std::size_t page_count = 0;
    std::size_t size = 0;
  };
  Window& add(Extent reservation, Address start, const Mapped& mapped);
  void extend(Window::Id id, const Mapped& mapped);
  /// Makes a window of its own, which is in use, of all from `boundary` on. A page starts there.
  Window& split(Window::Id id, Address boundary);

  Window& operator[](Window::Id id) const { return *by_id_[id - 1]; }
  /// A window whose first `size` bytes `filter` may take from the heaps.
  Window* find(std::size_t size, const Heaps& heaps, const ReuseFilter& filter);
  /// The largest that `filter` may take whole, and that has the addresses to grow to `size` bytes.
  [[nodiscard]] const Window* find_extensible(std::size_t size, const Heaps& heaps,
                                              const ReuseFilter& filter) const;
  void enter(Window& window) noexcept;
  void leave(Window::Id id, Fence fence) noexcept;

  /// Addresses that the caller is to unmap.
  struct Closed {
    Extent mapped;
    /// Empty if the reservation stays.
    Extent reservation;
  };
  /// Down to `bound`, least recently used first. One that work may still go through stays.
  std::vector<Closed> evict(policy::WindowUsage bound);
  /// Cuts each window short at the first of these pages, which are sorted and which no queue uses.
  std::vector<Closed> cut_at(const std::vector<Extent>& pages);

  [[nodiscard]] policy::WindowUsage usage() const { return usage_; }
  /// What windows have paid back so far by serving again, in the units of StitchDebt.
  [[nodiscard]] std::size_t repaid() const { return repaid_; }

 private:
  /// A window that has served a size bin, and how large it was then.
  struct Served {
    Window* window = nullptr;
    std::size_t size = 0;
  };

  Window& insert(Window window);
  void note_mapped(Window& window, const Mapped& mapped) noexcept;
  void reserve_served(std::size_t size);
  Window* find_unlisted(std::size_t size, const Heaps& heaps, const ReuseFilter& filter);
  Closed remove(const Window& window) noexcept;

  std::vector<std::unique_ptr<Window>> by_id_;
  /// For each of SizeIndex's bins, earliest first. Work that repeats finds its window here, and the
  /// same one each time, so it soon needs no new ones.
  std::vector<std::vector<Served>> by_bin_;
  policy::WindowUsage usage_;
  std::uint64_t uses_ = 0;
  std::size_t repaid_ = 0;
};

}  // namespace streampool::engine
