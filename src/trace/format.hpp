#pragma once

#include "src/trace/columns.hpp"
#include "src/trace/trace.hpp"

namespace streampool::trace {

/// Makes a trace of the rows under one kind of header. Throws TraceError.
class Format {
 public:
  virtual ~Format() = default;

  /// `row` is not blank.
  virtual void add(Fields row) = 0;
  /// Whether a running program wrote the file, so that a crash may have cut it at any byte.
  [[nodiscard]] virtual bool may_be_cut() const = 0;
  /// In such a file, whether a last row with no line end can be trusted.
  [[nodiscard]] virtual bool is_whole(Fields row) const = 0;
  /// `is_cut` if the last row could not be trusted. The warnings do not name the file yet.
  virtual Trace finish(bool is_cut) = 0;
};

}  // namespace streampool::trace
