#include "src/recording/trace_destination.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

#include "src/base/errors.hpp"
#include "src/output/held_write_signals.hpp"
#include "src/output/output_path.hpp"

namespace streampool::detail {
namespace {

namespace fs = std::filesystem;
using engine::UniqueFd;
using Status = struct stat;

constexpr std::string_view kStartOfRecording = "op,id,bytes,queue,detail\nversion,";
constexpr std::string_view kEndOfRecording = "\nend,,,,\n";
constexpr mode_t kUsualMode = 0666;
constexpr int kWriting = O_APPEND | O_NOCTTY | O_CLOEXEC;

constinit std::mutex counting;

// A forked child keeps the counts, or it would take its parent's traces for an earlier run's.
[[gnu::constructor(101)]] void hold_across_forks() {
  const auto unlock = [] { counting.unlock(); };
  pthread_atfork([] { counting.lock(); }, unlock, unlock);
}

/// Adds to the number of this process's recordings that asked for `place`, and gives the old one.
std::uint64_t count_recordings(const std::string& place, std::uint64_t added) {
  const std::lock_guard lock(counting);
  static auto* const counts = new std::map<std::string, std::uint64_t>;
  return std::exchange((*counts)[place], (*counts)[place] + added);
}

std::string canonical_name(const fs::path& path) {
  std::error_code failure;
  const fs::path whole = absolute(follow_links(path), failure);
  const fs::path resolved = weakly_canonical(whole, failure);
  return failure ? whole : resolved;
}

void log_notice(const std::string& news) {
  const HeldWriteSignals held;
  log_failure("recording", std::runtime_error(news));
}

Status status_of(const UniqueFd& file) {
  Status status{};
  checked(fstat(file.number(), &status));
  return status;
}

bool is_same_file(const Status& one, const Status& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool takes_programs_output(const UniqueFd& file) {
  const auto writes_there = [&](int stream) {
    Status status{};
    return stream != file.number() && fstat(stream, &status) == 0 &&
           is_same_file(status, status_of(file));
  };
  return writes_there(STDOUT_FILENO) || writes_there(STDERR_FILENO);
}

bool has_text_at(const UniqueFd& file, off_t position, std::string_view text) {
  std::string found(text.size(), '\0');
  return pread(file.number(), found.data(), found.size(), position) > 0 && found == text;
}

enum class Lock : std::uint8_t { kTaken, kBusy, kUnsupported };

Lock try_lock(const UniqueFd& file) {
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) return Lock::kTaken;
  return errno == EWOULDBLOCK ? Lock::kBusy : Lock::kUnsupported;
}

/// Not open if the name is taken, even by a link that leads nowhere.
UniqueFd create_locked(const fs::path& path, mode_t mode) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | kWriting, mode));
  if (!file.is_open() && errno != EEXIST) throw_errno(errno);
  // Another process that names this very path may have found the file empty, and even filled it.
  const bool is_ours =
      file.is_open() && try_lock(file) != Lock::kBusy && status_of(file).st_size == 0;
  return is_ours ? std::move(file) : UniqueFd();
}

/// A new file whose name has `label` and a number, from `first` on, before the extension.
TraceDestination create_numbered(const fs::path& path, std::string_view label,
                                 std::uint64_t first) {
  const auto name = [&](std::uint64_t number) {
    return fs::path(path).replace_extension(
        fmt::format(".{}{}{}", label, number, path.extension().string()));
  };
  const auto is_taken = [&](std::uint64_t number) {
    Status status{};
    return lstat(name(number).c_str(), &status) == 0;
  };
  for (std::uint64_t number = first;; ++number) {
    // In strides, since each look may be a trip to a file server, and there may be thousands.
    while (is_taken(number)) {
      std::uint64_t stride = 1;
      while (is_taken(number + stride)) stride *= 2;
      number += (stride / 2) + 1;
    }
    UniqueFd file = create_locked(name(number), kUsualMode);
    if (file.is_open()) return {name(number), std::move(file), /*is_locked=*/true};
  }
}

// Renames over a placeholder that it makes first, since NFS has no RENAME_NOREPLACE.
void move_aside(const fs::path& path) {
  const std::string aside = create_numbered(path, "old", 1).path;
  if (rename(path.c_str(), aside.c_str()) != 0) {
    const int error = errno;
    unlink(aside.c_str());
    throw_errno(error);
  }
  log_notice(fmt::format(R"(the earlier run's "{}" is now "{}")", path.string(), aside));
}

/// The named path's file, or why it cannot be had.
struct Attempt {
  UniqueFd file;
  std::string obstacle = "is in use";
};

Attempt replace_recording(const fs::path& path, const Status& recording) {
  const fs::path target = follow_links(path);
  // Another process may have moved it between the open and the lock.
  Status now{};
  if (lstat(target.c_str(), &now) != 0 || !is_same_file(now, recording)) return {};
  try {
    move_aside(target);
  } catch (const std::system_error& failure) {
    return {.obstacle = fmt::format("holds a recording that cannot be moved ({})", failure.what())};
  }
  return {create_locked(target, recording.st_mode & kUsualMode)};
}

Attempt take_regular_file(const fs::path& path) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | kWriting, kUsualMode));
  if (!file.is_open()) {
    const int error = errno;
    if (std::error_code missing; !exists(path, missing) || error == EISDIR) throw_errno(error);
    return {.obstacle = "cannot be written"};
  }
  const Lock lock = try_lock(file);
  if (lock == Lock::kBusy || takes_programs_output(file)) return {};
  const Status status = status_of(file);
  if (status.st_size == 0) return {std::move(file)};
  if (!has_text_at(file, 0, kStartOfRecording)) return {.obstacle = "holds something else"};
  // Only a lock can tell one that was cut short from one that goes on.
  const bool is_over =
      lock == Lock::kTaken ||
      has_text_at(file, status.st_size - std::ssize(kEndOfRecording), kEndOfRecording);
  return is_over ? replace_recording(path, status) : Attempt();
}

/// For a FIFO it waits for a reader.
UniqueFd open_stream(const fs::path& path) {
  int number = -1;
  while ((number = open(path.c_str(), O_WRONLY | kWriting)) < 0) {
    if (errno != EINTR) throw_errno(errno);
  }
  return UniqueFd(number);
}

Attempt take_file(const fs::path& path, const fs::file_status& status) {
  if (is_block_file(status)) return {.obstacle = "is a disk"};
  if (!is_fifo(status)) return take_regular_file(path);
  UniqueFd fifo = open_stream(path);
  return try_lock(fifo) != Lock::kBusy ? Attempt{std::move(fifo)} : Attempt();
}

TraceDestination take_free_name(const fs::path& path, std::uint64_t first,
                                std::string_view obstacle) {
  try {
    TraceDestination destination = create_numbered(path, "", first);
    log_notice(fmt::format(R"("{}" {}, so this pool's trace is "{}")", path.string(), obstacle,
                           destination.path));
    return destination;
  } catch (const std::system_error& failure) {
    throw std::system_error(failure.code(),
                            fmt::format("it {}, and no file can be made beside it", obstacle));
  }
}

TraceDestination claim_file(const fs::path& path, const fs::file_status& status) {
  const std::string name = canonical_name(path);
  const std::uint64_t earlier = count_recordings(name, 0);
  Attempt named = earlier == 0 ? take_file(path, status) : Attempt{.obstacle = "is another pool's"};
  TraceDestination destination =
      named.file.is_open()
          ? TraceDestination{path, std::move(named.file), /*is_locked=*/true}
          : take_free_name(path, std::max<std::uint64_t>(earlier + 1, 2), named.obstacle);
  count_recordings(name, 1);
  return destination;
}

// Two recordings in one stream could not be told apart, and a descriptor has no names beside it.
TraceDestination claim_descriptor(const fs::path& path) {
  UniqueFd file = continue_descriptor(path);
  const Status status = status_of(file);
  const bool is_first =
      count_recordings(fmt::format("{}:{}", status.st_dev, status.st_ino), 1) == 0;
  // A new file may have the inode of a deleted one.
  const bool is_empty = S_ISREG(status.st_mode) && status.st_size == 0;
  if (is_first || is_empty || S_ISCHR(status.st_mode)) return {path, std::move(file)};
  log_notice(fmt::format(R"("{}" is another pool's, so this pool is not recorded)", path.string()));
  return {path};
}

}  // namespace

TraceDestination claim_trace_destination(const std::string& path) {
  try {
    if (names_descriptor(path)) return claim_descriptor(path);
    std::error_code missing;
    const fs::file_status status = fs::status(path, missing);
    if (is_character_file(status)) return {path, open_stream(path)};
    return claim_file(path, status);
  } catch (const std::system_error& failure) {
    reject_argument("cannot record to \"{}\": {}", path, failure.what());
  }
}

}  // namespace streampool::detail
