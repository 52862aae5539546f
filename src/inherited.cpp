#include "src/inherited.hpp"

#include <fmt/core.h>

#include "streampool/error.hpp"

namespace streampool::detail {

void reject_inherited(std::string_view what) {
  throw Error(ErrorCode::unavailable,
              fmt::format("{} is the parent process's: a forked child can only free its blocks and "
                          "drop its handles",
                          what));
}

void Drivers::reject(Backend backend) {
  throw Error(ErrorCode::unavailable,
              fmt::format("the parent process started the {} driver, so a forked child cannot use "
                          "it: fork before the first use, or start a new program",
                          to_string(backend)));
}

}  // namespace streampool::detail
