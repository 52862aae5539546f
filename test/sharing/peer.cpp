#include "test/sharing/peer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>
#include <utility>

#include "backends/cuda/driver.hpp"
#include "pool/base/unique_fd.hpp"
#include "streampool/streampool.hpp"

namespace streampool::test {
namespace {

using std::to_string;

constexpr int kAnswers = 3;

void check(bool has_worked) {
  if (!has_worked) throw std::system_error(errno, std::generic_category());
}

template <typename Value>
Value next(std::istream& words) {
  Value value{};
  words >> value;
  return value;
}

std::size_t address_bytes() {
  std::ifstream statm("/proc/self/statm");
  return next<std::size_t>(statm) * sysconf(_SC_PAGESIZE);
}

/// As MPI would, without the library's help.
std::uint64_t read_by_legacy_ipc(const std::string& bytes, std::size_t offset) {
  const Queue queue((Device(Backend::cuda)));
  const cuda::Driver& driver = cuda::Driver::get();
  driver.check(driver.ctx_push_current(static_cast<CUcontext>(queue.device().native())), "push");
  CUipcMemHandle handle{};
  bytes.copy(handle.reserved, sizeof(handle));
  CUdeviceptr base = 0;
  driver.check(driver.ipc_open_mem_handle(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
               "cuIpcOpenMemHandle");
  return read_word(queue, reinterpret_cast<void*>(base), offset);
}

/// Leaves a child that lives until the test closes the channel.
void fork_and_linger() {
  if (fork() != 0) return;
  pollfd channel{STDIN_FILENO, POLLRDHUP};
  _exit(poll(&channel, 1, -1));
}

class Servant {
 public:
  /// Commands on memory are for the latest import.
  std::string obey(std::istream& words) {
    const auto command = next<std::string>(words);
    if (command == "import") {
      imports_.emplace_back(from_hex(next<std::string>(words)));
      return to_string(imports_.back().size());
    }
    if (command == "cache") {
      imports_.emplace_back(cache_, from_hex(next<std::string>(words)));
      return to_string(imports_.back().size());
    }
    if (command == "read") {
      return to_string(read_word(queue(), imports_.back().data(), next<std::size_t>(words)));
    }
    if (command == "ordinal") return to_string(imports_.back().device().ordinal());
    if (command == "addresses") return to_string(address_bytes());
    if (command == "files") {
      return to_string(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
    }
    if (command == "legacy") {
      const std::string handle = from_hex(next<std::string>(words));
      return to_string(read_by_legacy_ipc(handle, next<std::size_t>(words)));
    }
    if (command == "export") {
      const Queue queue(Device(static_cast<Backend>(next<int>(words))));
      void* const block = Pool(queue.device(), next<std::string>(words)).allocate(8, queue);
      write_word(queue, block, 0, next<std::uint64_t>(words));
      return to_hex(export_block(block));
    }
    return act(command, words) ? "done" : "no such command";
  }

 private:
  bool act(const std::string& command, std::istream& words) {
    if (command == "write") {
      const auto offset = next<std::size_t>(words);
      write_word(queue(), imports_.back().data(), offset, next<std::uint64_t>(words));
    } else if (command == "close") {
      imports_.clear();
    } else if (command == "limit") {
      limit_open_files(next<std::size_t>(words));
    } else if (command == "become") {
      check(seteuid(next<uid_t>(words)) == 0);
    } else if (command == "fork") {
      fork_and_linger();
    } else {
      return false;
    }
    return true;
  }

  [[nodiscard]] Queue queue() const { return Queue(imports_.back().device()); }

  ImportCache cache_;
  std::vector<ImportedBlock> imports_;
};

/// Comes before any test, and in a peer takes the place of them all.
class Role : public testing::Environment {
  void SetUp() override {
    setenv("CUDA_STAND_IN_SHARES", "1", /*replace=*/1);
    if (std::getenv("SHARING_TEST_PEER") == nullptr) return;
    Servant servant;
    for (std::string line; std::getline(std::cin, line) && line != "exit";) {
      std::istringstream words(line);
      std::string answer;
      try {
        answer = servant.obey(words);
      } catch (const std::exception& failure) {
        answer = failure.what();
      }
      dprintf(kAnswers, "%s\n", answer.c_str());
    }
    std::exit(0);
  }
};

const testing::Environment* const role = testing::AddGlobalTestEnvironment(new Role);

}  // namespace

Peer::Peer(std::vector<std::string> environment) {
  environment.emplace_back("SHARING_TEST_PEER=1");
  std::vector<char*> entries;
  entries.reserve(environment.size());
  for (std::string& entry : environment) entries.push_back(entry.data());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // What Bazel tells GoogleTest is for this process alone.
    const std::string_view text = *entry;
    if (!text.starts_with("TEST") && !text.starts_with("GTEST") && !text.starts_with("XML")) {
      entries.push_back(*entry);
    }
  }
  entries.push_back(nullptr);

  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  const engine::UniqueFd theirs(ends[1]);
  channel_ = fdopen(ends[0], "r");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.number(), kAnswers);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = "/proc/self/exe";
  const std::array<char*, 2> arguments{program.data(), nullptr};
  errno =
      posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(), entries.data());
  const bool has_started = errno == 0;
  posix_spawn_file_actions_destroy(&actions);
  check(has_started);
}

Peer::~Peer() {
  if (process_ != 0) {
    EXPECT_EQ(end(), 0);
  }
  std::fclose(channel_);
}

std::string Peer::exchange(const std::string& line) {
  dprintf(fileno(channel_), "%s\n", line.c_str());
  std::array<char, 1024> answer{};
  if (std::fgets(answer.data(), answer.size(), channel_) == nullptr) return "the peer has died";
  return {answer.data(), std::strlen(answer.data()) - 1};
}

void Peer::stop() const {
  ::kill(process_, SIGSTOP);
  waitpid(process_, nullptr, WUNTRACED);
}

void Peer::resume() const { ::kill(process_, SIGCONT); }

void Peer::kill() {
  ::kill(process_, SIGKILL);
  waitpid(std::exchange(process_, 0), nullptr, 0);
}

int Peer::end() {
  const std::string_view command = "exit\n";
  send(fileno(channel_), command.data(), command.size(), MSG_NOSIGNAL);
  int status = -1;
  waitpid(std::exchange(process_, 0), &status, 0);
  return status;
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(0, 2)), nullptr, 16));
  }
  return bytes;
}

std::uint64_t read_word(const Queue& queue, const void* memory, std::size_t offset) {
  std::uint64_t word = 0;
  queue.copy(&word, static_cast<const std::byte*>(memory) + offset, sizeof(word));
  queue.synchronize();
  return word;
}

void write_word(const Queue& queue, void* memory, std::size_t offset, std::uint64_t word) {
  queue.copy(static_cast<std::byte*>(memory) + offset, &word, sizeof(word));
  queue.synchronize();
}

std::size_t limit_open_files(std::size_t count) {
  rlimit limit{};
  check(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const std::size_t before = std::exchange(limit.rlim_cur, count);
  check(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  return before;
}

}  // namespace streampool::test
