// What memory holds, as far as a pause has to preserve it. In place of a value each byte has a
// label, which copies carry along.
#pragma once

#include <cstdint>
#include <map>

#include "test/oracle/bytes.hpp"

namespace streampool::oracle {

/// It takes the program's addresses, and throws Finding for one that is not mapped.
class Contents {
 public:
  /// That of a range's first byte. The next bytes' count up from it.
  using Label = std::uint64_t;

  explicit Contents(Bytes& bytes) : bytes_(bytes) {}

  /// With labels that no other byte has had.
  Label write_anew(Extent memory);
  void zero(Extent memory);
  void copy(Address to, Extent from);

  bool holds(Extent memory, Label label);
  bool is_zero(Extent memory);

 private:
  struct Run {
    Address end = 0;
    Label label = 0;
  };
  using Runs = std::map<Address, Run>;
  /// A zero's label is this, plus its physical address.
  static constexpr Label kZeros = Label{1} << 63;

  Runs::iterator split_at(Address position);
  void write(Extent memory, Label label);
  void write_physical(Extent physical, Label label);
  bool holds_physical(Extent physical, Label label);

  Bytes& bytes_;
  Runs runs_;
  Label next_label_ = 0;
};

}  // namespace streampool::oracle
