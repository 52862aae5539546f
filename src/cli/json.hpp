#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace streampool::cli {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& json) {
  // A path need not be UTF-8, but JSON must.
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace streampool::cli
