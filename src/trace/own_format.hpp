#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "src/trace/format.hpp"
#include "src/trace/trace_builder.hpp"

namespace streampool::trace {

/// Versions 1 and 2 of the format in docs/traces.md.
class OwnFormat final : public Format {
 public:
  static constexpr Columns::Names kNames = {"op", "id", "bytes", "queue", "detail"};
  static constexpr std::uint64_t kNewestVersion = 2;

  OwnFormat(const Columns& columns, const Limits& limits) : columns_(columns), builder_(limits) {}

  void add(Fields row) override;
  [[nodiscard]] bool may_be_cut() const override { return is_recording_; }
  [[nodiscard]] bool is_whole(Fields row) const override;
  Trace finish(bool is_cut) override;

 private:
  struct Op;
  static const Op* find_op(std::string_view name);

  void apply(const Op& op, Fields row);
  void add_version(Fields row);
  void add_knobs(Fields row);
  void add_alloc(std::uint64_t id, Fields row);

  std::uint16_t queue(Fields row);
  std::uint16_t queue_or_host(Fields row);

  Columns columns_;
  TraceBuilder builder_;
  std::optional<std::string> knobs_;
  bool is_first_row_ = true;
  bool is_recording_ = false;
  bool has_ended_ = false;
};

}  // namespace streampool::trace
