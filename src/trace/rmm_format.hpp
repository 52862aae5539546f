#pragma once

#include <cstddef>
#include <cstdint>

#include "src/trace/format.hpp"
#include "src/trace/trace_builder.hpp"

namespace streampool::trace {

/// The log of RMM's logging_resource_adaptor. Its Thread and Time play no part.
class RmmFormat final : public Format {
 public:
  static constexpr Columns::Names kNames = {"action", "pointer", "size", "stream", ""};

  RmmFormat(const Columns& columns, const Limits& limits) : columns_(columns), builder_(limits) {}

  void add(Fields row) override;
  [[nodiscard]] bool may_be_cut() const override { return true; }
  [[nodiscard]] bool is_whole(Fields row) const override;
  Trace finish(bool is_cut) override;

 private:
  struct Event {
    enum class Kind : std::uint8_t { allocate, free, failure };

    Kind kind = Kind::allocate;
    std::uint64_t pointer = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
  };

  [[nodiscard]] Event parse(Fields row) const;
  [[nodiscard]] std::uint64_t address(Fields row, Columns::Column column) const;

  Columns columns_;
  TraceBuilder builder_;
  std::size_t failures_ = 0;
  std::size_t unknown_frees_ = 0;
  std::size_t resized_frees_ = 0;
};

}  // namespace streampool::trace
