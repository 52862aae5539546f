#include "src/config/sources.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <system_error>

#include "src/backend/traits.hpp"
#include "src/base/errors.hpp"
#include "src/config/text.hpp"
#include "src/config/ur_string.hpp"
#include "src/config/values.hpp"

namespace streampool::config {
namespace {

using Settings = std::vector<Setting>;

std::optional<std::string> variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Settings parse_variable(std::string_view knobs, const char* name) {
  return parse_settings(knobs, {Source::Form::kVariable, name});
}

Settings read_ur_string() {
  for (const char* name : {"UR_L0_USM_ALLOCATOR", "SYCL_PI_LEVEL_ZERO_USM_ALLOCATOR"}) {
    if (const std::optional<std::string> text = variable(name)) {
      return parse_variable(parse_ur_string(*text, name).to_knobs(), name);
    }
  }
  return {};
}

Settings read_ur_switch() {
  constexpr const char* kName = "UR_L0_DISABLE_USM_ALLOCATOR";
  const std::string text = variable(kName).value_or("");
  if (trim(text).empty()) return {};
  const std::optional<bool> is_disabled = as_flag(lower_case(trim(text)));
  if (!is_disabled) {
    detail::reject_argument("bad value {} in {}: expected 0 or 1", quote(text), kName);
  }
  return parse_variable(*is_disabled ? "pooling=false" : "", kName);
}

[[noreturn]] void reject_file(const std::string& path, std::string_view cause) {
  detail::reject_argument("cannot read \"{}\", which STREAMPOOL_CONF_FILE names: {}", path, cause);
}

std::string content_of(const std::string& path) {
  std::error_code unknown;
  if (std::filesystem::is_fifo(path, unknown)) {
    reject_file(path, "it is a pipe, which only the first pool could read");
  }
  const auto close = [](std::FILE* opened) { static_cast<void>(std::fclose(opened)); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  if (file == nullptr) reject_file(path, std::generic_category().message(errno));
  std::string content(kMaxFileSize + 1, '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file.get()));
  if (std::ferror(file.get()) != 0) reject_file(path, std::generic_category().message(errno));
  if (content.size() > kMaxFileSize) {
    reject_file(path, fmt::format("it is larger than {} KiB", kMaxFileSize / engine::kKiB));
  }
  if (content.find('\0') != std::string::npos) {
    reject_file(path, "it has NUL bytes, as UTF-16 does; save it as UTF-8");
  }
  return content;
}

Settings read_file() {
  const std::string path = variable("STREAMPOOL_CONF_FILE").value_or("");
  if (path.empty()) return {};
  return parse_settings(content_of(path), {Source::Form::kFile, path});
}

}  // namespace

std::vector<Settings> read_environment(Backend backend) {
  std::vector<Settings> sources;
  if (detail::traits_of(backend).reads_ur_variables) sources = {read_ur_string(), read_ur_switch()};
  sources.push_back(read_file());
  sources.push_back(parse_variable(variable("STREAMPOOL_CONF").value_or(""), "STREAMPOOL_CONF"));
  return sources;
}

std::size_t parse_memory_size(std::string_view text, std::string_view source) {
  try {
    const std::size_t bytes = parse_size(lower_case(trim(text)));
    if (bytes < engine::kMinPage) detail::reject_argument("a device has at least 2M");
    return bytes;
  } catch (const Error& error) {
    detail::reject_argument("bad value {} in {}: {}", quote(text), source, error.what());
  }
}

std::optional<std::size_t> read_simulated_memory() {
  constexpr const char* kName = "STREAMPOOL_SIM_MEMORY";
  const std::string text = variable(kName).value_or("");
  return trim(text).empty() ? std::nullopt : std::optional(parse_memory_size(text, kName));
}

}  // namespace streampool::config
