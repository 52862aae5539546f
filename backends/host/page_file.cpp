#include "backends/host/page_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>

#include "backends/host/os.hpp"
#include "backends/system_memory.hpp"

namespace streampool::host {
namespace {

/// Zeros if it is not open.
std::pair<dev_t, ino_t> identity_of(const engine::UniqueFd& file) {
  struct stat status {};
  fstat(file.number(), &status);
  return {status.st_dev, status.st_ino};
}

using Lock = struct flock;

Lock lock_on(off_t position, std::size_t size, short type) {
  return {
      .l_type = type, .l_whence = SEEK_SET, .l_start = position, .l_len = static_cast<off_t>(size)};
}

}  // namespace

std::optional<off_t> PageFile::commit(std::size_t size) {
  punch_holes();
  // Asked for more than there is, the kernel kills a process instead of refusing.
  if (size > system_memory().free_bytes ||
      !is_within_file_size_limit(static_cast<std::size_t>(end_) + size)) {
    return std::nullopt;
  }
  if (!file_.is_open()) {
    engine::UniqueFd file(memfd_create("streampool", MFD_CLOEXEC));
    if (!file.is_open()) {
      fail_with_errno("memfd_create");
    }
    switch_to(std::move(file));
  }
  const off_t position = end_;
  const auto length = static_cast<off_t>(size);
  while (fallocate(descriptor(), 0, position, length) != 0) {
    if (errno == ENOSPC || errno == ENOMEM) {
      return std::nullopt;
    }
    if (errno != EINTR) {
      fail_with_errno("fallocate");
    }
  }
  end_ += length;
  return position;
}

void PageFile::release(off_t position, std::size_t size) {
  released_.emplace(position, size);
  punch_holes();
}

// A loan is a lock of its own open file description, which the kernel drops with the last use of
// that, even by a process that is killed.
engine::UniqueFd PageFile::lend(off_t position, std::size_t size) const {
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor());
  engine::UniqueFd loan(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!loan.is_open()) {
    fail_with_errno("open(/proc/self/fd)");
  }
  Lock lock = lock_on(position, size, F_RDLCK);
  if (fcntl(loan.number(), F_OFD_SETLK, &lock) != 0) {
    fail_with_errno("fcntl(F_OFD_SETLK)");
  }
  return loan;
}

bool PageFile::is_still_open() const { return file_.is_open() && identity_of(file_) == identity_; }

void PageFile::switch_to(engine::UniqueFd file) {
  // The old number may now be that of a file of the program's, or of the new one.
  if (!is_still_open()) file_.forget();
  file_ = std::move(file);
  identity_ = identity_of(file_);
}

void PageFile::punch_holes() {
  std::erase_if(released_, [&](const auto& page) {
    const auto [position, size] = page;
    Lock lock = lock_on(position, size, F_WRLCK);
    // Where the call fails, `lend` has failed too.
    if (fcntl(descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
      return false;
    }
    if (fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, position,
                  static_cast<off_t>(size)) != 0) {
      fail_with_errno("fallocate(FALLOC_FL_PUNCH_HOLE)");
    }
    return true;
  });
}

}  // namespace streampool::host
