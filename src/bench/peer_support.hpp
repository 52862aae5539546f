#pragma once

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstddef>
#include <string>

#include "streampool/error.hpp"

namespace streampool::bench {

inline void leave_out(std::string_view name, std::string_view reason) {
  fmt::print(stderr, "{} is left out: {}\n", name, reason);
}

/// For allocators that give null on failure.
inline void* require_block(void* block, std::size_t bytes) {
  if (block == nullptr && bytes != 0) [[unlikely]] {
    throw OutOfMemory("the allocator under test gave no block");
  }
  return block;
}

/// A library that stays loaded until the process ends. Throws Error.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) fail();
  }

  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    void* const symbol = dlsym(handle_, name);
    if (symbol == nullptr) fail();
    return reinterpret_cast<Function*>(symbol);
  }

 private:
  [[noreturn]] static void fail() { throw Error(ErrorCode::unavailable, dlerror()); }

  void* handle_;
};

}  // namespace streampool::bench
