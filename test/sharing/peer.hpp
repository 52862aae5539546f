// A second process, which is this program started afresh, and does as a test tells it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "streampool/queue.hpp"

namespace streampool::test {

class Peer {
 public:
  /// `environment` has entries, such as "NAME=value", beyond this process's.
  explicit Peer(std::vector<std::string> environment = {});
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  /// See `obey` in peer.cpp. The answer is what the command gives, or the message that it throws.
  template <typename... Words>
  std::string ask(const Words&... words) {
    std::ostringstream line;
    ((line << words << ' '), ...);
    return exchange(line.str());
  }

  void stop() const;
  void resume() const;
  void kill();
  /// Through exit(). Returns its wait status.
  int end();

 private:
  std::string exchange(const std::string& line);

  pid_t process_ = 0;
  std::FILE* channel_ = nullptr;
};

std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view hex);

// By copies, which have finished on return. On sim a word reads as 0.
std::uint64_t read_word(const Queue& queue, const void* memory, std::size_t offset);
void write_word(const Queue& queue, void* memory, std::size_t offset, std::uint64_t word);

/// Returns the limit before.
std::size_t limit_open_files(std::size_t count);

}  // namespace streampool::test
