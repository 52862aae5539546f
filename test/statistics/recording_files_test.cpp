// Where a recording goes, and what it does to the files and the program that it finds there.
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "pool/base/unique_fd.hpp"
#include "test/statistics/fixture.hpp"
#include "test/support/eventually.hpp"

namespace streampool::test {
namespace {

namespace fs = std::filesystem;
using engine::UniqueFd;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kCutShort = "op,id,bytes,queue,detail\nversion,,,,2\nalloc,1,77,0,\nfr";
constexpr const char* kFinished = "op,id,bytes,queue,detail\nversion,,,,2\nend,,,,\n";

auto is_recording_of(std::size_t size) {
  return AllOf(StartsWith("op,id,"), HasSubstr("," + std::to_string(size) + ","),
               EndsWith("end,,,,\n"));
}

std::string text_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

std::set<std::string> names_in(const fs::path& folder = ".") {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

std::string path_of(const UniqueFd& file) { return "/dev/fd/" + std::to_string(file.number()); }

std::string read_to_end(const UniqueFd& file) {
  std::string text;
  std::array<char, 512> piece{};
  for (ssize_t size = 0; (size = read(file.number(), piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), size);
  }
  return text;
}

struct Pipe {
  explicit Pipe(int flags = 0) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    reader = UniqueFd(ends[0]);
    writer = UniqueFd(ends[1]);
    fcntl(writer.number(), F_SETFL, flags);
  }

  UniqueFd reader;
  UniqueFd writer;
};

/// Each test works in a folder of its own, and a forked child stands for another run.
class RecordingFiles : public testing::Test {
 protected:
  void SetUp() override {
    unsetenv("STREAMPOOL_CONF");
    std::string folder = testing::TempDir() + "recording-XXXXXX";
    fs::current_path(mkdtemp(folder.data()));
    set_log_callback([this](std::string_view message) { messages.emplace_back(message); });
  }
  void TearDown() override {
    set_log_callback({});
    fs::current_path(first_folder_);
  }

  static Pool open_pool(const std::string& path = "run.csv") {
    return Pool(Device(Backend::host), "record=" + path);
  }
  static void cycle(const Pool& pool, std::size_t size, int count = 1) {
    while (count-- > 0) pool.deallocate_sync(pool.allocate_sync(size));
  }
  static void record(std::size_t size, const std::string& path = "run.csv") {
    cycle(open_pool(path), size);
  }

  static pid_t start(const std::function<void()>& program) {
    (void)std::fflush(nullptr);
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(60);
    EXPECT_NO_THROW(program());
    (void)std::fflush(nullptr);
    _exit(HasFailure() ? 1 : 0);
  }
  static int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }
  static int run(const std::function<void()>& program) { return status_of(start(program)); }

  /// Root may write anywhere.
  static void give_up_privileges() {
    __user_cap_header_struct this_process{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
    ASSERT_EQ(syscall(SYS_capset, &this_process, none.data()), 0);
  }

  static void record_to_closed_pipe() {
    Pipe pipe;
    const Pool pool = open_pool(path_of(pipe.writer));
    pipe.reader = {};
    cycle(pool, 100, 5000);
  }

  std::vector<std::string> messages;

 private:
  const fs::path first_folder_ = fs::current_path();
};

TEST_F(RecordingFiles, TheNamedPathHoldsTheNewestRunAndEarlierOnesMoveAside) {
  EXPECT_EQ(run([] { record(111); }), 0);
  EXPECT_EQ(run([] { record(222); }), 0);
  record(333);
  EXPECT_THAT(text_of("run.old1.csv"), is_recording_of(111));
  EXPECT_THAT(text_of("run.old2.csv"), is_recording_of(222));
  EXPECT_THAT(text_of("run.csv"), is_recording_of(333));
  EXPECT_THAT(messages, ElementsAre(HasSubstr("\"run.old2.csv\"")));
}

TEST_F(RecordingFiles, ARunThatWasCutShortMovesAsideAndItsModeLivesOn) {
  std::ofstream("run.csv") << kCutShort;
  fs::permissions("run.csv", fs::perms(0600));
  record(111);
  EXPECT_EQ(text_of("run.old1.csv"), kCutShort);
  EXPECT_THAT(text_of("run.csv"), is_recording_of(111));
  EXPECT_EQ(fs::status("run.csv").permissions(), fs::perms(0600));
}

TEST_F(RecordingFiles, AnyOtherFileStaysAndTheFreeNameIsTold) {
  const std::string converted = "op,id,bytes,queue\nalloc,1,512,0\n";
  std::ofstream("run.csv") << converted;
  std::ofstream("run.2.csv") << kFinished;
  fs::create_symlink("nowhere", "run.3.csv");
  record(111);
  EXPECT_EQ(text_of("run.csv"), converted);
  EXPECT_EQ(text_of("run.2.csv"), kFinished);
  EXPECT_FALSE(fs::exists("nowhere"));
  EXPECT_THAT(text_of("run.4.csv"), is_recording_of(111));
  EXPECT_THAT(messages, ElementsAre(HasSubstr("\"run.4.csv\"")));
}

TEST_F(RecordingFiles, AnEmptyFileIsFilledInPlace) {
  std::ofstream("run.csv").flush();
  const UniqueFd held(open("run.csv", O_RDONLY));
  record(111);
  EXPECT_THAT(read_to_end(held), is_recording_of(111));
  EXPECT_THAT(messages, IsEmpty());
}

TEST_F(RecordingFiles, AnEmptyFileThatTakesTheProgramsOutputIsLeftToThat) {
  const auto program = [] {
    dup2(open("run.csv", O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
    record(111);
    std::ignore = write(STDOUT_FILENO, "output", 6);
  };
  EXPECT_EQ(run(program), 0);
  EXPECT_EQ(text_of("run.csv"), "output");
  EXPECT_THAT(text_of("run.2.csv"), is_recording_of(111));
}

TEST_F(RecordingFiles, ALaterPoolTakesAFreeNameHoweverThePathIsSpelled) {
  std::ofstream("run.2.csv") << "notes";
  fs::create_symlink("run.csv", "link.csv");
  record(111);
  record(222, "./run.csv");
  record(333, "link.csv");
  EXPECT_THAT(text_of("run.csv"), is_recording_of(111));
  EXPECT_EQ(text_of("run.2.csv"), "notes");
  EXPECT_THAT(text_of("run.3.csv"), is_recording_of(222));
  EXPECT_THAT(text_of("link.3.csv"), is_recording_of(333));
}

TEST_F(RecordingFiles, APoolThatWasRefusedUsesUpNoName) {
  EXPECT_TRUE(is_invalid("No such file", [] { record(111, "later/run.csv"); }));
  fs::create_directory("later");
  record(111, "later/run.csv");
  EXPECT_THAT(names_in("later"), ElementsAre("run.csv"));
  EXPECT_TRUE(is_invalid("Is a directory", [] { record(111, "later"); }));
}

TEST_F(RecordingFiles, ASymbolicLinkLeadsToTheNewestRunAndAHardOneKeepsItsOwn) {
  fs::create_directory("disk");
  fs::create_symlink("disk/trace", "run.csv");
  EXPECT_EQ(run([] { record(111); }), 0);
  fs::create_hard_link("disk/trace", "kept.csv");
  record(222);
  EXPECT_TRUE(fs::is_symlink("run.csv"));
  EXPECT_THAT(text_of("run.csv"), is_recording_of(222));
  EXPECT_THAT(text_of("disk/trace.old1"), is_recording_of(111));
  EXPECT_THAT(text_of("kept.csv"), is_recording_of(111));
}

TEST_F(RecordingFiles, RanksThatRaceForOnePathEachKeepAWholeRecording) {
  constexpr std::size_t kRanks = 16;
  std::ofstream("run.csv") << kFinished;
  Pipe gate;
  std::vector<pid_t> ranks(kRanks);
  for (std::size_t rank = 0; rank < kRanks; ++rank) {
    ranks[rank] = start([&] {
      gate.writer = {};
      read_to_end(gate.reader);
      record(1001 + rank);
    });
  }
  gate.writer = {};
  for (const pid_t rank : ranks) EXPECT_EQ(status_of(rank), 0);
  std::vector<std::string> texts;
  for (const std::string& name : names_in()) texts.push_back(text_of(name));
  EXPECT_EQ(texts.size(), kRanks + 1);
  EXPECT_THAT(texts, testing::Contains(kFinished));
  for (std::size_t rank = 0; rank < kRanks; ++rank) {
    EXPECT_THAT(texts, testing::Contains(is_recording_of(1001 + rank)));
  }
}

TEST_F(RecordingFiles, ARecordingThatIsBeingReadStaysWhereItIs) {
  std::ofstream("run.csv") << kFinished;
  const UniqueFd reader(open("run.csv", O_RDONLY));
  ASSERT_EQ(flock(reader.number(), LOCK_SH), 0);
  record(111);
  EXPECT_EQ(text_of("run.csv"), kFinished);
  EXPECT_THAT(messages, ElementsAre(AllOf(HasSubstr("in use"), HasSubstr("\"run.2.csv\""))));
}

TEST_F(RecordingFiles, ThousandsOfEarlierRunsAllStay) {
  std::ofstream("run.csv") << kFinished;
  for (int run = 1; run <= 3000; ++run) std::ofstream("run.old" + std::to_string(run) + ".csv");
  record(111);
  EXPECT_EQ(text_of("run.old3001.csv"), kFinished);
  EXPECT_EQ(names_in().size(), 3002U);
}

TEST_F(RecordingFiles, AReadOnlyFileStays) {
  std::ofstream("run.csv") << kFinished;
  fs::permissions("run.csv", fs::perms(0444));
  EXPECT_EQ(run([] { give_up_privileges(), record(111); }), 0);
  EXPECT_EQ(text_of("run.csv"), kFinished);
  EXPECT_THAT(text_of("run.2.csv"), is_recording_of(111));
}

TEST_F(RecordingFiles, InAReadOnlyFolderOnlyAnEmptyFileServes) {
  std::ofstream("run.csv").flush();
  fs::permissions(".", fs::perms(0555));
  EXPECT_EQ(run([] { give_up_privileges(), record(111); }), 0);
  const auto rerun = [] {
    give_up_privileges();
    EXPECT_TRUE(is_invalid("Permission denied", [] { record(222); }));
  };
  EXPECT_EQ(run(rerun), 0);
  fs::permissions(".", fs::perms::owner_all);
  EXPECT_THAT(text_of("run.csv"), is_recording_of(111));
}

TEST_F(RecordingFiles, ALogBehindStdoutKeepsItsLinesFromBeforeAndAfter) {
  for (const int mode : {O_APPEND, O_TRUNC}) {
    std::ofstream("log") << "yesterday\n";
    const auto program = [&] {
      dup2(open("log", O_WRONLY | mode), STDOUT_FILENO);
      std::ignore = write(STDOUT_FILENO, "before\n", 7);
      record(111, "/dev/stdout");
      std::ignore = write(STDOUT_FILENO, "after\n", 6);
    };
    EXPECT_EQ(run(program), 0);
    const std::string earlier = mode == O_APPEND ? "yesterday\n" : "";
    EXPECT_THAT(text_of("log"), AllOf(StartsWith(earlier + "before\nop,id,"), HasSubstr(",111,"),
                                      EndsWith("end,,,,\nafter\n")));
  }
  EXPECT_THAT(names_in(), ElementsAre("log"));
}

TEST_F(RecordingFiles, AFileBehindAnyDescriptorIsOnlyAddedTo) {
  std::ofstream("log") << "line\n";
  const UniqueFd input(open("log", O_RDONLY));
  EXPECT_TRUE(is_invalid("Bad file descriptor", [&] { record(111, path_of(input)); }));
  const UniqueFd at_start(open("log", O_RDWR));
  const std::string parents =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(at_start.number());
  EXPECT_EQ(run([&] { record(111, parents); }), 0);
  record(222, path_of(at_start));
  EXPECT_THAT(text_of("log"),
              AllOf(StartsWith("line\nop,id,"), HasSubstr(",111,"), HasSubstr(",222,")));
}

TEST_F(RecordingFiles, ADescriptorTakesOnePoolAndTheNextIsTold) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const UniqueFd reader(ends[0]);
  {
    const UniqueFd writer(ends[1]);
    record(111, path_of(writer));
    record(222, path_of(writer));
  }
  EXPECT_THAT(read_to_end(reader), AllOf(is_recording_of(111), testing::Not(HasSubstr(",222,"))));
  EXPECT_THAT(messages, ElementsAre(HasSubstr("not recorded")));
}

TEST_F(RecordingFiles, ADeviceTakesEveryPool) {
  fs::create_symlink("/dev/null", "run.csv");
  const Pool first = open_pool();
  record(111);
  EXPECT_THAT(names_in(), ElementsAre("run.csv"));
  EXPECT_THAT(messages, IsEmpty());
}

TEST_F(RecordingFiles, AFifoTakesOneRecordingAtATime) {
  ASSERT_EQ(mkfifo("run.csv", 0600), 0);
  const UniqueFd reader(open("run.csv", O_RDONLY | O_NONBLOCK));
  Pipe opened;
  Pipe gate;
  const pid_t other = start([&] {
    const Pool pool = open_pool();
    opened.writer = {};
    gate.writer = {};
    read_to_end(gate.reader);
    cycle(pool, 111);
  });
  opened.writer = {};
  read_to_end(opened.reader);
  record(222);
  gate.writer = {};
  EXPECT_EQ(status_of(other), 0);
  EXPECT_THAT(read_to_end(reader), is_recording_of(111));
  EXPECT_THAT(text_of("run.2.csv"), is_recording_of(222));
}

TEST_F(RecordingFiles, ThreadsSleepBehindAFullPipeAndNoRowIsLost) {
  constexpr int kPairs = 10000;
  const auto is_in_call = [](pid_t thread, const std::set<long>& calls) {
    long call = -1;
    std::ifstream("/proc/self/task/" + std::to_string(thread) + "/syscall") >> call;
    return calls.contains(call);
  };
  if (!fs::exists("/proc/self/syscall")) GTEST_SKIP() << "the kernel does not show system calls";
  Pipe pipe(O_NONBLOCK);
  std::string text;
  std::jthread reader;
  {
    const Pool pool = open_pool(path_of(pipe.writer));
    pipe.writer = {};
    std::atomic<pid_t> first = 0;
    std::atomic<pid_t> second = 0;
    const std::jthread writing([&] { first = gettid(), cycle(pool, 111, kPairs); });
    EXPECT_TRUE(eventually([&] { return is_in_call(first, {SYS_poll, SYS_write}); }));
    const std::jthread waiting([&] { second = gettid(), cycle(pool, 111, kPairs); });
    EXPECT_TRUE(eventually([&] { return is_in_call(second, {SYS_futex}); }));
    reader = std::jthread([&] { text = read_to_end(pipe.reader); });
  }
  reader.join();
  int frees = 0;
  for (std::size_t at = 0; (at = text.find("\nfree,", at + 1)) != std::string::npos;) ++frees;
  EXPECT_EQ(frees, 2 * kPairs);
}

TEST_F(RecordingFiles, AClosedPipeEndsTheRecordingAndLeavesSignalsAsTheyWere) {
  const auto program = [&] {
    record_to_closed_pipe();
    EXPECT_THAT(messages, ElementsAre(AllOf(HasSubstr("recording stops"), HasSubstr("pipe"))));
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_FALSE(sigismember(&blocked, SIGPIPE) || sigismember(&blocked, SIGXFSZ));
    EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
  };
  EXPECT_EQ(run(program), 0);
}

TEST_F(RecordingFiles, TheProgramGoesOnIfStderrIsAClosedPipeToo) {
  const auto program = [] {
    set_log_callback({});
    dup2(Pipe().writer.number(), STDERR_FILENO);
    record_to_closed_pipe();
    record(111);
    record(222);
  };
  EXPECT_EQ(run(program), 0);
}

TEST_F(RecordingFiles, OnlyTheProgramsOwnSignalsStayPending) {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  // Before the fork, or ThreadSanitizer's own thread in the child would take the signal.
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  const auto signals_after = [&](const std::function<void()>& send) {
    return run([&] {
      send();
      record_to_closed_pipe();
      int count = 0;
      for (const timespec now{}; sigtimedwait(&broken_pipe, nullptr, &now) == SIGPIPE;) ++count;
      _exit(10 + count);
    });
  };
  EXPECT_EQ(signals_after([] {}), W_EXITCODE(10, 0));
  EXPECT_EQ(signals_after([] { (void)raise(SIGPIPE); }), W_EXITCODE(11, 0));
  EXPECT_EQ(signals_after([] { kill(getpid(), SIGPIPE); }), W_EXITCODE(11, 0));
  pthread_sigmask(SIG_UNBLOCK, &broken_pipe, nullptr);
}

TEST_F(RecordingFiles, AFileSizeLimitEndsTheRecording) {
  const auto program = [&] {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit low{.rlim_cur = 1000, .rlim_max = limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &low);
    cycle(open_pool(), 100, 5000);
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_THAT(messages, ElementsAre(HasSubstr("recording stops: run.csv: File too large")));
  };
  EXPECT_EQ(run(program), 0);
  EXPECT_EQ(fs::file_size("run.csv"), 1000U);
}

}  // namespace
}  // namespace streampool::test
