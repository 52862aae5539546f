// What the debug knob says.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pool/debug/call_stack.hpp"
#include "pool/debug/painter.hpp"

namespace streampool::engine {

/// A block as the program knows it.
struct AllocationRecord {
  Extent extent;
  std::string tag;
  const CallStack* allocation = nullptr;
  /// Null while it is live.
  const CallStack* free = nullptr;
};

/// Its stacks, each on lines of its own.
std::string describe_stacks(const AllocationRecord& block);

/// Gathered under a lock, and logged after it, since naming functions takes the loader's.
class Findings {
 public:
  enum class Fault : std::uint8_t { kUnderrun, kOverrun, kWriteAfterFree };

  void add(Fault fault, const AllocationRecord& block, Painter::Damage damage) {
    damaged_.push_back({fault, block, damage});
  }
  void add_leak(const AllocationRecord& block) { leaks_.push_back(block); }

  /// `occasion` says when the leaks were found.
  void log(const std::string& occasion = {}) const noexcept;

 private:
  struct Damaged {
    Fault fault;
    AllocationRecord block;
    Painter::Damage damage;
  };

  static std::string describe(const Damaged& damaged);
  [[nodiscard]] std::string describe_leaks(const std::string& occasion) const;

  std::vector<Damaged> damaged_;
  std::vector<AllocationRecord> leaks_;
};

}  // namespace streampool::engine
