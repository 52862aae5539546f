#include "src/output/held_write_signals.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <string_view>

namespace streampool::detail {
namespace {

constexpr std::array kWriteSignals{SIGPIPE, SIGXFSZ};

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

std::optional<std::uint64_t> read_threads_pending_signals() {
  constexpr std::string_view kLabel = "SigPnd:";
  std::FILE* const status = std::fopen("/proc/thread-self/status", "re");
  if (status == nullptr) return std::nullopt;
  std::optional<std::uint64_t> signals;
  std::array<char, 128> line{};
  while (!signals && std::fgets(line.data(), line.size(), status) != nullptr) {
    if (std::string_view(line.data()).starts_with(kLabel)) {
      signals = std::strtoull(&line[kLabel.size()], nullptr, 16);
    }
  }
  (void)std::fclose(status);
  return signals;
}

// A write signals its own thread. One that was sent to the whole process is the program's, but
// sigpending does not tell the two apart.
std::uint64_t pending_for_this_thread() {
  sigset_t pending;
  sigpending(&pending);
  std::uint64_t signals = 0;
  for (const int signal : kWriteSignals) {
    if (sigismember(&pending, signal) == 1) signals |= bit_of(signal);
  }
  return signals == 0 ? 0 : signals & read_threads_pending_signals().value_or(signals);
}

// Linux takes the thread's own before the process's.
void discard(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  const timespec no_wait{};
  sigtimedwait(&one, nullptr, &no_wait);
}

}  // namespace

HeldWriteSignals::HeldWriteSignals() noexcept {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : kWriteSignals) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, &mask_before_);
  pending_before_ = pending_for_this_thread();
}

HeldWriteSignals::~HeldWriteSignals() {
  const std::uint64_t raised = pending_for_this_thread() & ~pending_before_;
  for (const int signal : kWriteSignals) {
    if ((raised & bit_of(signal)) != 0) discard(signal);
  }
  pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

}  // namespace streampool::detail
