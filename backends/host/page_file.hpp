#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include "pool/base/unique_fd.hpp"

namespace streampool::host {

/// One file in memory that holds every page, so that pages cost no file descriptors. Positions are
/// never reused: the file is sparse, and has 2^63 of them. Not thread-safe.
class PageFile {
 public:
  /// Takes the physical memory now, so that touching it later cannot raise SIGBUS. Returns its
  /// position, or nothing when the machine cannot hold it.
  std::optional<off_t> commit(std::size_t size);
  /// Memory that is on loan goes back at the first `commit` or `release` after the loan has ended.
  void release(off_t position, std::size_t size);
  /// The loan lasts for as long as any process has the result open, or has mapped through it.
  [[nodiscard]] engine::UniqueFd lend(off_t position, std::size_t size) const;

  /// Open from the first `commit` on.
  [[nodiscard]] int descriptor() const { return file_.number(); }
  /// False once the program has closed the descriptor, as a daemon closes all.
  [[nodiscard]] bool is_still_open() const;
  /// `file` has the pages at the same positions.
  void switch_to(engine::UniqueFd file);

 private:
  void punch_holes();

  engine::UniqueFd file_;
  std::pair<dev_t, ino_t> identity_;
  off_t end_ = 0;
  /// The sizes, by position, of what has been released but still takes memory.
  std::map<off_t, std::size_t> released_;
};

}  // namespace streampool::host
