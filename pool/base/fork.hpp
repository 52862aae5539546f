// Tells what a process made itself from what it got by a fork. The latter may have been locked or
// half changed by a thread that the child lacks, and its memory and files are the parent's.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace streampool::engine {

/// The process in which it was made.
class Origin {
 public:
  /// One more than the forks between the program's start and this process.
  static std::uint32_t generation() { return current_; }

  [[nodiscard]] bool is_inherited() const { return generation_ != current_; }

 private:
  friend void note_fork_in_child();

  /// Written only while the process has one thread.
  static std::uint32_t current_;
  std::uint32_t generation_ = current_;
};

/// For something that belongs to whichever process first uses it.
class FirstUse {
 public:
  /// False if it is another process's.
  [[nodiscard]] bool claim() {
    if (generation_.load(std::memory_order_relaxed) == 0) generation_ = Origin::generation();
    return !is_inherited();
  }
  [[nodiscard]] bool is_inherited() const {
    const std::uint32_t generation = generation_.load(std::memory_order_relaxed);
    return generation != 0 && generation != Origin::generation();
  }

 private:
  std::atomic<std::uint32_t> generation_{0};
};

/// The process's one `T`: a forked child gets a new one. It is never destroyed, since static
/// objects and other threads may use it during exit, when the driver may have gone too.
template <typename T>
T& one_per_process() {
  struct Instance {
    const Instance* parents;  ///< So that no leak checker misses it.
    Origin origin;
    T object;
  };
  // Not a static with a guard, which a fork could leave locked.
  static constinit std::atomic<Instance*> latest{nullptr};
  Instance* known = latest.load(std::memory_order_acquire);
  if (known != nullptr && !known->origin.is_inherited()) [[likely]] {
    return known->object;
  }
  std::unique_ptr<Instance> made(new Instance{known});
  return latest.compare_exchange_strong(known, made.get()) ? made.release()->object : known->object;
}

}  // namespace streampool::engine
