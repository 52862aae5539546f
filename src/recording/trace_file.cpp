#include "src/recording/trace_file.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "src/base/errors.hpp"
#include "src/output/held_write_signals.hpp"
#include "src/output/output_path.hpp"

namespace streampool::detail {

TraceFile::TraceFile(std::string path) : process_(getpid()) {
  for (std::size_t place = 0; (place = path.find("%p", place)) != std::string::npos;) {
    path.replace(place, 2, std::to_string(process_));
  }
  destination_ = claim_trace_destination(path);
}

void TraceFile::flush() noexcept {
  const std::string_view rows(buffer_.data(), std::exchange(size_, 0));
  // A forked child has its parent's rows in the buffer, and its parent's file.
  if (rows.empty() || !is_open() || getpid() != process_) return;
  // Over the message too: stderr may be the same closed pipe or full file.
  const HeldWriteSignals held;
  try {
    write_all(destination_.file, rows);
  } catch (const std::system_error& failure) {
    log_failure("recording stops", std::system_error(failure.code(), destination_.path));
    release();
  }
}

void TraceFile::close() noexcept {
  flush();
  if (is_open()) release();
}

void TraceFile::release() noexcept {
  // Or a forked child's copy of the descriptor would keep the lock.
  if (destination_.is_locked && getpid() == process_) flock(destination_.file.number(), LOCK_UN);
  destination_.file = {};
}

}  // namespace streampool::detail
