// From knob text to settings, each of them checked.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/config/knobs.hpp"
#include "src/config/scope.hpp"

namespace streampool::config {

struct Source {
  enum class Form : std::uint8_t { kCode, kVariable, kFile };

  Form form = Form::kCode;
  /// The variable's name, or the file's path.
  std::string name;
};

struct Origin {
  Source source;
  int line = 0;
  /// The setting as it was written.
  std::string text;

  /// Such as "STREAMPOOL_CONF" or "pool.conf, line 3". Empty for code.
  [[nodiscard]] std::string place() const;
};

struct Setting {
  Scope scope;
  const Knob* knob = nullptr;
  std::string value;
  Origin origin;
};

/// Throws Error, which quotes the bad setting. Every setting is checked, whatever its scope.
std::vector<Setting> parse_settings(std::string_view text, const Source& source);

}  // namespace streampool::config
