#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <vector>

#include "backends/host/host_backend.hpp"
#include "backends/host/os.hpp"
#include "backends/host/pages.hpp"
#include "backends/host/segments.hpp"
#include "backends/system_memory.hpp"
#include "backends/usable_cpus.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::Extent;
using engine::kGiB;
using engine::kMiB;
using engine::PageHandle;
using testing::HasSubstr;
using Cause = engine::Failure::Cause;

bool links_jemalloc() { return dlsym(RTLD_DEFAULT, "mallocx") != nullptr; }

std::size_t resident_bytes(Extent memory) {
  std::vector<unsigned char> pages(memory.size / host::system_page_size());
  if (mincore(host::to_pointer(memory.address), memory.size, pages.data()) != 0) {
    return 0;  // Not even mapped.
  }
  return host::system_page_size() *
         std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

void expect_memory_comes_and_goes(host::Segments& segments) {
  // Small segments too: jemalloc would keep those for a while, though not large ones.
  for (const std::size_t size : {2 * kMiB, 64 * kMiB}) {
    const Extent segment{segments.allocate(size).value(), size};
    std::memset(host::to_pointer(segment.address), 1, size);
    EXPECT_GT(resident_bytes(segment), size / 2);
    segments.deallocate(segment);
    EXPECT_EQ(resident_bytes(segment), 0U);
  }
  EXPECT_FALSE(segments.allocate(engine::kMaxRequest));
}

TEST(HostSegments, ComeFromJemallocWhereItIsLinked) {
  if (!links_jemalloc()) {
    GTEST_SKIP() << "a sanitizer has taken jemalloc's place";
  }
  EXPECT_THAT(host::probe().detail, HasSubstr("arena of jemalloc 5."));
  host::Segments segments("libjemalloc.so.2");
  expect_memory_comes_and_goes(segments);
}

TEST(HostSegments, AreInAnArenaOfTheirOwn) {
  if (!links_jemalloc()) {
    GTEST_SKIP() << "a sanitizer has taken jemalloc's place";
  }
  const auto control =
      reinterpret_cast<int (*)(const char*, void*, std::size_t*, void*, std::size_t)>(
          dlsym(RTLD_DEFAULT, "mallctl"));
  host::Segments segments("libjemalloc.so.2");
  const Extent segment{segments.allocate(2 * kMiB).value(), 2 * kMiB};
  void* pointer = host::to_pointer(segment.address);
  unsigned arena = 0;
  unsigned automatic_arenas = 0;
  std::size_t size = sizeof(unsigned);
  ASSERT_EQ(control("arenas.lookup", &arena, &size, &pointer, sizeof(pointer)), 0);
  ASSERT_EQ(control("opt.narenas", &automatic_arenas, &size, nullptr, 0), 0);
  EXPECT_GE(arena, automatic_arenas);
  segments.deallocate(segment);
}

TEST(HostSegments, ComeFromMmapWhereJemallocIsMissing) {
  host::Segments segments("libno_such_jemalloc.so");
  EXPECT_THAT(segments.description(),
              testing::AllOf(HasSubstr("from mmap"), HasSubstr("libno_such_jemalloc.so")));
  expect_memory_comes_and_goes(segments);
}

TEST(HostSegments, SmallAllocationsLieCloseTogether) {
  constexpr std::size_t kCount = 1024;
  for (const char* library : {"libjemalloc.so.2", "libno_such_jemalloc.so"}) {
    host::Segments segments(library);
    std::vector<engine::Address> blocks(kCount);
    std::set<engine::Address> pages;
    for (engine::Address& block : blocks) {
      block = segments.allocate(engine::kMinAlignment).value();
      EXPECT_EQ(block % engine::kMinAlignment, 0U);
      pages.insert(block / host::system_page_size());
    }
    EXPECT_LE(pages.size(), kCount / 2) << segments.description();
    for (const engine::Address block : blocks) segments.deallocate({block, engine::kMinAlignment});
  }
}

TEST(HostSegments, FromMmapNeedNotBeWholePages) {
  host::Segments segments("libno_such_jemalloc.so");
  constexpr std::size_t kSize = 2 * kMiB + engine::kMinAlignment;
  const Extent block{segments.allocate(kSize).value(), kSize};
  std::memset(host::to_pointer(block.address), 1, kSize);
  segments.deallocate(block);
  EXPECT_EQ(resident_bytes({block.address + 2 * kMiB, host::system_page_size()}), 0U);
}

TEST(HostDevice, OffersEveryKindAndReachesAllMemory) {
  const std::unique_ptr<engine::Backend> backend = host::open(0);
  for (const engine::MemoryKind kind :
       {engine::MemoryKind::kHost, engine::MemoryKind::kWriteCombined, engine::MemoryKind::kShared,
        engine::MemoryKind::kReadOnlyShared}) {
    EXPECT_NE(backend->memory_of(kind), nullptr);
  }
  EXPECT_TRUE(backend->capabilities(engine::Reach::kSystem).concurrent_atomic);
  EXPECT_NE(backend->commands(), nullptr);
  EXPECT_NE(backend->imports(), nullptr);
}

TEST(HostSegments, ComeFromMmapWhereTheLibraryIsNotJemalloc) {
  EXPECT_THAT(host::Segments("libm.so.6").description(),
              testing::AllOf(HasSubstr("from mmap"), HasSubstr("lacks mallctl")));
}

class HostPages : public testing::Test {
 protected:
  ~HostPages() override { munmap(host::to_pointer(range.address), range.size); }

  static std::size_t count_descriptors() {
    using Entries = std::filesystem::directory_iterator;
    return std::distance(Entries("/proc/self/fd"), Entries());
  }

  /// What the pages' file takes of physical memory.
  static std::size_t committed_bytes() {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      struct stat status {};
      if (read_symlink(entry).string().starts_with("/memfd:streampool") &&
          stat(entry.path().c_str(), &status) == 0) {
        return static_cast<std::size_t>(status.st_blocks) * 512;
      }
    }
    return 0;
  }

  host::Pages pages;
  const Extent range{pages.reserve(4 * kMiB, 2 * kMiB, 0).value(), 4 * kMiB};
  const Extent lower{range.address, 2 * kMiB};
  const PageHandle page = pages.create(2 * kMiB).value();
};

TEST_F(HostPages, AreTakenAtOnceAndReallyFreed) {
  const PageHandle large = pages.create(32 * kMiB).value();
  EXPECT_EQ(committed_bytes(), 34 * kMiB);
  pages.destroy(large);
  EXPECT_EQ(committed_bytes(), 2 * kMiB);
}

TEST_F(HostPages, TakeNoFileDescriptors) {
  const std::size_t before = count_descriptors();
  for (int i = 0; i < 1100; ++i) {
    ASSERT_TRUE(pages.create(pages.granularity()));
  }
  EXPECT_EQ(count_descriptors(), before);
}

TEST_F(HostPages, AFreeHintIsHonoured) {
  pages.unreserve(range);
  EXPECT_EQ(pages.reserve(range.size, 2 * kMiB, range.address), range.address);
}

TEST_F(HostPages, WrongRangesAreRejectedAndChangeNothing) {
  const auto rejects = [](std::string_view text, const std::function<void()>& action) {
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, text, action));
  };
  rejects("not reserved", [&] { pages.map({range.end() - kMiB, 2 * kMiB}, page, 0); });
  rejects("past the end", [&] { pages.map(lower, page, kMiB); });
  rejects("live page", [&] { pages.map(lower, PageHandle{12345}, 0); });
  rejects("multiple of the granularity", [&] { pages.create(100); });
  rejects("nothing is mapped", [&] { pages.access(range.address); });
  rejects("whole reservation", [&] { pages.unreserve(lower); });

  ASSERT_TRUE(pages.map(lower, page, 0));
  rejects("overlap", [&] { pages.map({lower.address + kMiB, 2 * kMiB}, page, 0); });
  rejects("whole, adjacent", [&] { pages.unmap({lower.address, kMiB}); });
  rejects("whole, adjacent", [&] { pages.set_access(range, Access::kRead); });
  rejects("still hold", [&] { pages.unreserve(range); });
  EXPECT_EQ(pages.access(lower.end() - 1), Access::kNone);
}

using HostPagesDeathTest = HostPages;

TEST_F(HostPagesDeathTest, AccessIsEnforced) {
  auto* byte = static_cast<volatile char*>(host::to_pointer(lower.address));
  ASSERT_TRUE(pages.map(lower, page, 0));
  EXPECT_DEATH(static_cast<void>(*byte), "");

  ASSERT_TRUE(pages.set_access(lower, Access::kRead));
  EXPECT_EQ(*byte + 0, 0);
  EXPECT_DEATH(*byte = 1, "");

  pages.unmap(lower);
  EXPECT_DEATH(static_cast<void>(*byte), "");
}

TEST_F(HostPagesDeathTest, AFileSizeLimitIsALackOfMemory) {
  const auto create_past_limit = [&] {
    const rlimit limit{.rlim_cur = 4 * kMiB, .rlim_max = 4 * kMiB};
    std::_Exit(setrlimit(RLIMIT_FSIZE, &limit) == 0 && !pages.create(4 * kMiB) ? 0 : 1);
  };
  EXPECT_EXIT(create_past_limit(), testing::ExitedWithCode(0), "");
}

TEST(ThisMachinesMemory, SomeIsFreeAndSomeInUse) {
  const engine::MemoryInfo memory = system_memory();
  EXPECT_GT(memory.free_bytes, 16 * engine::kMiB);
  EXPECT_LT(memory.free_bytes, memory.total_bytes);
}

/// A machine of 16 GiB with 10 GiB available, in a folder that stands for the root.
class SystemMemory : public testing::Test {
 protected:
  SystemMemory() {
    std::string pattern = testing::TempDir() + "/rootXXXXXX";
    root = mkdtemp(pattern.data());
    write("/proc/meminfo", "MemTotal: 16777216 kB\nMemFree: 1 kB\nMemAvailable: 10485760 kB\n");
  }
  ~SystemMemory() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  void expect_gib(std::size_t free, std::size_t total) const {
    const engine::MemoryInfo memory = system_memory(root);
    EXPECT_EQ(memory.free_bytes, free * kGiB);
    EXPECT_EQ(memory.total_bytes, total * kGiB);
  }

  std::string root;
};

TEST_F(SystemMemory, IsTheMachinesWithoutALimit) {
  write("/proc/self/cgroup", "0::/\n");
  write("/sys/fs/cgroup/memory.max", "max\n");
  expect_gib(10, 16);
}

TEST_F(SystemMemory, HeedsAnAncestorsLimitAndCountsCachedFilesAsFree) {
  write("/proc/self/cgroup", "0::/jobs/ours\n");
  write("/sys/fs/cgroup/jobs/ours/memory.max", "max\n");
  write("/sys/fs/cgroup/jobs/memory.max", std::to_string(4 * kGiB));
  write("/sys/fs/cgroup/jobs/memory.current", std::to_string(3 * kGiB));
  write("/sys/fs/cgroup/jobs/memory.stat", "anon 5\ninactive_file " + std::to_string(kGiB));
  expect_gib(2, 4);
}

TEST_F(SystemMemory, HeedsAVersionOneContainersLimit) {
  write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/not/visible/here\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(2 * kGiB));
  write("/sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(3 * kGiB));
  expect_gib(0, 2);
}

class UsableCpus : public SystemMemory {
 protected:
  UsableCpus() { sched_getaffinity(0, sizeof(allowed), &allowed); }
  ~UsableCpus() override { sched_setaffinity(0, sizeof(allowed), &allowed); }

  [[nodiscard]] std::size_t allowed_count() const { return CPU_COUNT(&allowed); }

  cpu_set_t allowed{};
};

TEST_F(UsableCpus, AreThoseOfTheAffinityWithoutAQuota) {
  write("/sys/fs/cgroup/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(usable_cpus(root), allowed_count());
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(usable_cpus(root), 1U);
}

TEST_F(UsableCpus, AreAnAncestorsQuotaRoundedUp) {
  write("/proc/self/cgroup", "0::/jobs/ours\n");
  write("/sys/fs/cgroup/jobs/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cpus(root), 1U);
  write("/sys/fs/cgroup/jobs/cpu.max", "150000 100000\n");
  EXPECT_EQ(usable_cpus(root), std::min<std::size_t>(allowed_count(), 2));
}

TEST_F(UsableCpus, HeedAVersionOneQuota) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/ours\n");
  write("/sys/fs/cgroup/cpu/ours/cpu.cfs_quota_us", "100000\n");
  write("/sys/fs/cgroup/cpu/ours/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(usable_cpus(root), 1U);
}

}  // namespace
}  // namespace streampool::test
