#include "src/bench/one_off.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace streampool::bench {

using engine::kGiB;
using engine::kKiB;
using engine::kMiB;

Program::Held Program::allocate(std::size_t size) {
  const Held block{take(size), size};
  peak_bytes_ = std::max(peak_bytes_, live_bytes_ += size);
  return block;
}

void Program::free(Held block) {
  give(block);
  live_bytes_ -= block.size;
}

void Program::free(const std::vector<Held>& blocks) {
  for (const Held block : blocks) free(block);
}

double Program::fraction() { return static_cast<double>(random_()) / 4294967296.0; }

std::size_t Program::uniform(std::size_t low, std::size_t high) {
  return low + static_cast<std::size_t>(fraction() * static_cast<double>(high - low));
}

std::size_t Program::log_uniform(std::size_t low, std::size_t high) {
  const double ratio = static_cast<double>(high) / static_cast<double>(low);
  return static_cast<std::size_t>(static_cast<double>(low) * std::pow(ratio, fraction()));
}

using Blocks = std::vector<Program::Held>;

void features_then_index(Program& program) {
  const std::size_t feature = program.log_uniform(100 * kKiB, 1900 * kKiB);
  Blocks images;
  while (program.live_bytes() < 12 * kGiB) {
    images.push_back(program.allocate(program.uniform(20 * kMiB, 90 * kMiB)));
    program.allocate(feature);
  }
  program.free(images);
  for (int shard = 0; shard < 16; ++shard) program.allocate(750 * kMiB);
}

void appended_log(Program& program) {
  const std::size_t record = program.uniform(kMiB, 3 * kMiB);
  Program::Held log = program.allocate(record);
  while (log.size < 900 * kMiB)
    program.free(std::exchange(log, program.allocate(log.size + record)));
}

void growing_caches(Program& program) {
  const std::size_t row = program.uniform(256 * kKiB, 700 * kKiB);
  Blocks caches(program.uniform(8, 25));
  for (auto& cache : caches) cache = program.allocate(30 * row);
  for (int token = 0; token < 300; ++token) {
    for (auto& cache : caches)
      program.free(std::exchange(cache, program.allocate(cache.size + row)));
  }
}

void scored_batches(Program& program) {
  for (int layer = 0; layer < 40; ++layer) program.allocate(200 * kMiB);
  for (int batch = 0; batch < 1200; ++batch) {
    const std::size_t rows = program.uniform(100, 1300);
    Blocks work;
    for (const std::size_t row : {96U, 384U, 96U, 768U, 48U}) {
      work.push_back(program.allocate(rows * row * kKiB));
    }
    program.allocate(rows * 1400);
    program.free(work);
  }
}

void sessions_among_requests(Program& program) {
  std::multimap<std::size_t, Program::Held> ends;
  for (std::size_t now = 0; now < 6000; ++now) {
    for (; !ends.empty() && ends.begin()->first <= now; ends.erase(ends.begin())) {
      program.free(ends.begin()->second);
    }
    const std::size_t request = program.log_uniform(16 * kMiB, 400 * kMiB);
    ends.emplace(now + program.uniform(1, 12), program.allocate(request));
    const std::size_t session = program.log_uniform(2 * kKiB, 1800 * kKiB);
    ends.emplace(now + program.uniform(500, 4000), program.allocate(session));
  }
}

void small_then_large(Program& program) {
  Blocks pieces;
  while (program.live_bytes() < 3 * kGiB) {
    const Program::Held piece = program.allocate(program.uniform(200 * kKiB, 1900 * kKiB));
    if (program.fraction() > 0.02) pieces.push_back(piece);
  }
  program.free(pieces);
  while (program.live_bytes() < 3 * kGiB) program.allocate(program.uniform(40 * kMiB, 200 * kMiB));
}

void large_then_small(Program& program) {
  Blocks large;
  while (program.live_bytes() < 3 * kGiB) {
    large.push_back(program.allocate(program.uniform(40 * kMiB, 200 * kMiB)));
  }
  program.free(large);
  program.finish();
  while (program.live_bytes() < 3 * kGiB)
    program.allocate(program.uniform(300 * kKiB, 1900 * kKiB));
}

void drifting_sizes(Program& program) {
  for (std::size_t size = program.uniform(1000, 1500); size < 9000; size += size / 5) {
    Blocks dying;
    for (std::size_t bytes = 0; bytes < 24 * kMiB; bytes += size) {
      const Program::Held block = program.allocate(size);
      if (program.fraction() > 0.03) dying.push_back(block);
    }
    program.free(dying);
  }
}

}  // namespace streampool::bench
