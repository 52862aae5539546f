#include "src/trace_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "src/errors.hpp"

namespace streampool::detail {
namespace {

constinit std::mutex counting;

// A forked child counts on, or it would overwrite the traces that its parent has finished.
[[gnu::constructor(101)]] void hold_across_forks() {
  const auto unlock = [] { counting.unlock(); };
  pthread_atfork([] { counting.lock(); }, unlock, unlock);
}

/// From 1, for each path.
int next_number(const std::string& path) {
  const std::lock_guard lock(counting);
  static auto* const counts = new std::map<std::string, int>;
  return ++(*counts)[path];
}

std::string numbered(std::filesystem::path path, int number) {
  if (number == 1) return path;
  return path.replace_extension(fmt::format("{}{}", number, path.extension().string()));
}

[[noreturn]] void reject_path(const std::string& path, int error) {
  reject_argument(
      fmt::format("cannot record to \"{}\": {}", path, std::generic_category().message(error)));
}

/// -1 if it is locked.
int open_empty(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) reject_path(path, errno);
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return descriptor;
  const bool is_locked = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_locked && ftruncate(descriptor, 0) == 0) return descriptor;
  const int error = errno;
  ::close(descriptor);
  if (!is_locked) reject_path(path, error);
  return -1;
}

}  // namespace

TraceFile::TraceFile(std::string path) : process_(getpid()) {
  for (std::size_t place = 0; (place = path.find("%p", place)) != std::string::npos;) {
    path.replace(place, 2, std::to_string(process_));
  }
  while (descriptor_ < 0) {
    path_ = numbered(path, next_number(path));
    descriptor_ = open_empty(path_);
  }
}

void TraceFile::flush() noexcept {
  std::string_view left(buffer_.data(), std::exchange(size_, 0));
  // A forked child has its parent's rows in the buffer, and its parent's file.
  while (!left.empty() && descriptor_ >= 0 && getpid() == process_) {
    const ssize_t written = write(descriptor_, left.data(), left.size());
    if (written >= 0) {
      left.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      log_failure("recording stops", std::system_error(errno, std::generic_category(), path_));
      ::close(std::exchange(descriptor_, -1));
    }
  }
}

void TraceFile::close() noexcept {
  flush();
  if (descriptor_ < 0) return;
  // Or a forked child's copy of the descriptor would keep the lock.
  if (getpid() == process_) flock(descriptor_, LOCK_UN);
  ::close(std::exchange(descriptor_, -1));
}

}  // namespace streampool::detail
