#include "backends/host/page_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "backends/host/os.hpp"
#include "backends/host/system_memory.hpp"

namespace streampool::host {
namespace {

/// Growing a file past the limit raises SIGXFSZ.
bool within_file_size_limit(std::size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

}  // namespace

PageFile::~PageFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

std::optional<off_t> PageFile::commit(std::size_t size) {
  // Asked for more than there is, the kernel kills a process instead of refusing.
  if (size > system_memory().free_bytes ||
      !within_file_size_limit(static_cast<std::size_t>(end_) + size)) {
    return std::nullopt;
  }
  if (descriptor_ < 0) {
    descriptor_ = memfd_create("streampool", MFD_CLOEXEC);
    if (descriptor_ < 0) {
      fail_with_errno("memfd_create");
    }
  }
  const off_t position = end_;
  const auto length = static_cast<off_t>(size);
  while (fallocate(descriptor_, 0, position, length) != 0) {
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

void PageFile::release(off_t position, std::size_t size) const {
  if (fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, position,
                static_cast<off_t>(size)) != 0) {
    fail_with_errno("fallocate(FALLOC_FL_PUNCH_HOLE)");
  }
}

}  // namespace streampool::host
