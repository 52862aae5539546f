#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>

namespace streampool::host {

/// One file in memory that holds every page, so that pages cost no file descriptors. Positions are
/// never reused: the file is sparse, and has 2^63 of them. Not thread-safe.
class PageFile {
 public:
  PageFile() = default;
  PageFile(const PageFile&) = delete;
  PageFile& operator=(const PageFile&) = delete;
  ~PageFile();

  /// Takes the physical memory now, so that touching it later cannot raise SIGBUS. Returns its
  /// position, or nothing when the machine cannot hold it.
  std::optional<off_t> commit(std::size_t size);
  void release(off_t position, std::size_t size) const;

  /// Open from the first `commit` on.
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
  off_t end_ = 0;
};

}  // namespace streampool::host
