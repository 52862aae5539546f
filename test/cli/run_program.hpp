#pragma once

#include <string>
#include <vector>

namespace streampool::test {

inline constexpr const char* kCommand = "src/cli/streampool";

struct Outcome {
  int exit_code = 0;  ///< 128 plus the signal, if one ended the program.
  std::string out;
  std::string err;
};

/// Runs a program, and hides any GPU from it, so that a test means the same on every machine.
Outcome run_program(const std::vector<std::string>& arguments);

inline Outcome run_streampool(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), kCommand);
  return run_program(arguments);
}

}  // namespace streampool::test
