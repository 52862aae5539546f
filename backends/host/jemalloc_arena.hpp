#pragma once

#include <cstddef>
#include <string_view>

namespace streampool::host {

/// An arena of our own in jemalloc, which is opened at run time so that it never becomes a
/// program's malloc unasked. The arena and the library last as long as the process.
class JemallocArena {
 public:
  /// Throws kUnavailable, with the cause. Some builds of jemalloc, Debian's among them, load only
  /// as a program starts, so they serve only programs that link them.
  explicit JemallocArena(const char* library_file);

  /// Null when memory has run out.
  [[nodiscard]] void* allocate(std::size_t size, std::size_t alignment) const;
  /// The pages go back to the system at once.
  void deallocate(void* memory) const;

  /// For example "5.3.0".
  [[nodiscard]] std::string_view version() const { return version_.substr(0, version_.find('-')); }

 private:
  void* (*mallocx_)(std::size_t, int) = nullptr;
  void (*dallocx_)(void*, int) = nullptr;
  /// The library's own string, which ends with its commit.
  std::string_view version_;
  unsigned index_ = 0;
};

}  // namespace streampool::host
