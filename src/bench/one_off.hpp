// Made-up work that a program does once and never repeats, on one queue. The benchmarks measure it
// beside the peers, and the engine's tests hold it to bounds.
#pragma once

#include <array>
#include <cstddef>
#include <random>
#include <string_view>
#include <vector>

#include "pool/base/interface.hpp"
#include "pool/base/units.hpp"

namespace streampool::bench {

/// What a workload draws its sizes and its blocks from.
class Program : public engine::Interface {
 public:
  struct Held {
    engine::Address address = 0;
    std::size_t size = 0;
  };

  explicit Program(unsigned seed) : random_(seed) {}

  /// Throws if there is no memory.
  Held allocate(std::size_t size);
  void free(Held block);
  void free(const std::vector<Held>& blocks);
  /// Waits for the queue.
  virtual void finish() = 0;

  // The standard's distributions differ between its libraries.
  double fraction();
  std::size_t uniform(std::size_t low, std::size_t high);
  std::size_t log_uniform(std::size_t low, std::size_t high);

  [[nodiscard]] std::size_t live_bytes() const { return live_bytes_; }
  [[nodiscard]] std::size_t peak_bytes() const { return peak_bytes_; }

 private:
  virtual engine::Address take(std::size_t size) = 0;
  virtual void give(Held block) = 0;

  std::mt19937 random_;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

// Each leaves some blocks live.

/// A small feature is kept of each image. Then the images go, and larger blocks come.
void features_then_index(Program& program);
/// One array grows by concatenation.
void appended_log(Program& program);
/// Each cache of a decoder is replaced by a longer one at every token.
void growing_caches(Program& program);
/// Batches of varied length keep their outputs, beside a model.
void scored_batches(Program& program);
/// Long-lived small blocks are born among short-lived large ones.
void sessions_among_requests(Program& program);
/// Small pieces, of which a fiftieth stay, make way for large blocks.
void small_then_large(Program& program);
/// Large blocks make way for small ones.
void large_then_small(Program& program);
/// The size of small blocks drifts, and a few of each generation stay.
void drifting_sizes(Program& program);

struct OneOff {
  std::string_view name;
  void (*run)(Program&);
};

inline constexpr auto kOneOffs = std::to_array<OneOff>({
    {"features", features_then_index},
    {"log", appended_log},
    {"caches", growing_caches},
    {"batches", scored_batches},
    {"sessions", sessions_among_requests},
    {"small_large", small_then_large},
    {"large_small", large_then_small},
    {"drift", drifting_sizes},
});

}  // namespace streampool::bench
