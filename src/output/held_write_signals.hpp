#pragma once

#include <csignal>
#include <cstdint>

namespace streampool::detail {

/// While it lasts, this thread's writes to a closed pipe or past the file-size limit only fail.
/// The program's handlers, mask and pending signals are afterwards as they were.
class HeldWriteSignals {
 public:
  HeldWriteSignals() noexcept;
  HeldWriteSignals(const HeldWriteSignals&) = delete;
  HeldWriteSignals& operator=(const HeldWriteSignals&) = delete;
  ~HeldWriteSignals();

 private:
  sigset_t mask_before_{};
  std::uint64_t pending_before_ = 0;
};

}  // namespace streampool::detail
