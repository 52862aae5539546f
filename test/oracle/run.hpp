#pragma once

#include <cstdint>
#include <string>

#include "test/oracle/program.hpp"

namespace streampool::oracle {

/// What a run got round to.
struct Tally {
  /// Calls of the library.
  std::uint64_t operations = 0;
  std::uint64_t stitches = 0;
  /// Of idle pages, on devices that cannot stitch.
  std::uint64_t moves = 0;
  std::uint64_t waits = 0;
  /// Those that the oracle could check, and found justified.
  std::uint64_t out_of_memories = 0;
  std::uint64_t graphs = 0;
  std::uint64_t audits = 0;
  std::uint64_t faults = 0;
  std::uint64_t undeclared_uses = 0;
  /// Of paused pools.
  std::uint64_t resumes = 0;
  /// Blocks on host pages, and calls that brought some home.
  std::uint64_t overflows = 0;
  std::uint64_t homecomings = 0;

  void operator+=(const Tally& other) {
    for (const auto count :
         {&Tally::operations, &Tally::stitches, &Tally::moves, &Tally::waits, &Tally::graphs,
          &Tally::out_of_memories, &Tally::audits, &Tally::faults, &Tally::undeclared_uses,
          &Tally::resumes, &Tally::overflows, &Tally::homecomings}) {
      this->*count += other.*count;
    }
  }
};

struct Result {
  /// Empty if every guarantee held.
  std::string finding;
  Tally tally;
};

/// Through the public API, on simulated devices of its own. At the end all is freed and dropped,
/// and nothing may be left with the driver.
Result run(const Program& program);

}  // namespace streampool::oracle
