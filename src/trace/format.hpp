#pragma once

#include <memory>

#include "src/trace/columns.hpp"
#include "src/trace/trace_builder.hpp"

namespace streampool::trace {

/// Makes a trace of the rows under one kind of header. Throws TraceError.
class Format {
 public:
  Format(const Columns& columns, const Limits& limits) : columns_(columns), builder_(limits) {}
  virtual ~Format() = default;

  /// `row` is not blank.
  virtual void add(Fields row) = 0;
  /// Whether a running program wrote the file, so that a crash may have cut it at any byte.
  [[nodiscard]] virtual bool may_be_cut() const = 0;
  /// In such a file, whether a last row with no line end can be trusted.
  [[nodiscard]] virtual bool is_whole(Fields row) const = 0;
  /// `is_cut` if the last row could not be trusted. The warnings do not name the file yet.
  virtual Trace finish(bool is_cut) = 0;

 protected:
  Columns columns_;
  TraceBuilder builder_;
};

/// Versions 1 to 3 of the format in docs/traces.md.
std::unique_ptr<Format> make_own_format(const Columns& columns, const Limits& limits);
inline constexpr Columns::Names kOwnNames = {"op", "id", "bytes", "queue", "detail"};

/// The log of RMM's logging_resource_adaptor. Its Thread and Time play no part.
std::unique_ptr<Format> make_rmm_format(const Columns& columns, const Limits& limits);
inline constexpr Columns::Names kRmmNames = {"action", "pointer", "size", "stream", ""};

}  // namespace streampool::trace
