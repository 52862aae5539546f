#include "src/output/output_path.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace streampool::detail {
namespace {

namespace fs = std::filesystem;
using engine::UniqueFd;

/// As many as the kernel follows.
constexpr int kMaxLinks = 40;

fs::path folder_of(const fs::path& path) { return path.parent_path() / "."; }

bool is_link(const fs::path& path) {
  std::error_code unreadable;
  return is_symlink(path, unreadable);
}

bool is_descriptor_link(const fs::path& path) {
  struct statfs folder {};
  return path.filename().native().find_first_not_of("0123456789") == std::string::npos &&
         is_link(path) && statfs(folder_of(path).c_str(), &folder) == 0 &&
         folder.f_type == PROC_SUPER_MAGIC;
}

bool is_of_this_process(const fs::path& link) {
  std::error_code unreadable;
  return equivalent(folder_of(link), "/proc/self/fd", unreadable) ||
         equivalent(folder_of(link), "/proc/thread-self/fd", unreadable);
}

bool would_overwrite(int number) {
  struct stat file {};
  return (fcntl(number, F_GETFL) & O_APPEND) == 0 && fstat(number, &file) == 0 &&
         S_ISREG(file.st_mode) && lseek(number, 0, SEEK_CUR) < file.st_size;
}

}  // namespace

void throw_errno(int error) { throw std::system_error(error, std::generic_category()); }

int checked(int result) {
  if (result < 0) throw_errno(errno);
  return result;
}

// A descriptor's link only describes its file, which may have no name.
fs::path follow_links(fs::path path) {
  for (int links = 0; links < kMaxLinks && is_link(path) && !is_descriptor_link(path); ++links) {
    path = path.parent_path() / read_symlink(path);
  }
  return path;
}

bool names_descriptor(const fs::path& path) { return is_descriptor_link(follow_links(path)); }

UniqueFd continue_descriptor(const fs::path& path) {
  const fs::path link = follow_links(path);
  if (is_of_this_process(link)) {
    const int number = std::stoi(link.filename());
    if ((fcntl(number, F_GETFL) & O_ACCMODE) == O_RDONLY) throw_errno(EBADF);
    // A duplicate shares the position, so the program's own writes do not land on ours.
    if (!would_overwrite(number)) return UniqueFd(checked(fcntl(number, F_DUPFD_CLOEXEC, 0)));
  }
  return UniqueFd(checked(open(link.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC)));
}

void write_all(const UniqueFd& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number(), bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = file.number(), .events = POLLOUT};
      poll(&room, 1, /*timeout=*/-1);
    } else if (errno != EINTR) {
      throw_errno(errno);
    }
  }
}

}  // namespace streampool::detail
