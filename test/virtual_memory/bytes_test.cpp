// Real bytes and real faults, through kernels on CUDA and through tasks on the host.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "test/busy/kernels.hpp"
#include "test/virtual_memory/fixture.hpp"

namespace streampool::test {
namespace {

class MappedBytes : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    kernels_ = make_kernels(device());
    queue.emplace(device());
  }

  void fill(const Contents& contents) { kernels_->fill(queue->native(), contents); }
  void check(const Contents& contents) { kernels_->check(queue->native(), contents); }
  void delay() { kernels_->delay(queue->native(), std::chrono::milliseconds(30)); }
  Tally finish() { return kernels_->finish(); }

  void expect_right(std::size_t bytes) {
    const Tally tally = finish();
    EXPECT_EQ(tally.checked_bytes, bytes);
    EXPECT_EQ(tally.wrong_bytes, 0U);
  }

  /// In a child that is started afresh: a forked one has no queue threads, and cannot use CUDA.
  void expect_fault(const std::function<void()>& work) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    if (GetParam() == Backend::cuda) {
      EXPECT_EXIT(run_and_exit(work), testing::ExitedWithCode(kKernelFailed),
                  "CUDA_ERROR_ILLEGAL_ADDRESS");
    } else {
      EXPECT_EXIT(run_and_exit(work), testing::KilledBySignal(SIGSEGV), "");
    }
  }

  std::optional<Queue> queue;

 private:
  static constexpr int kKernelFailed = 3;

  [[noreturn]] void run_and_exit(const std::function<void()>& work) {
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn the signal into an exit status.
    try {
      work();
      finish();
    } catch (const std::exception& failure) {
      std::fputs(failure.what(), stderr);
      std::_Exit(kKernelFailed);
    }
    std::_Exit(0);
  }

  std::unique_ptr<Kernels> kernels_;
};

TEST_P(MappedBytes, AdjacentMappingsAreOneBlock) {
  const AddressRange range(device(), 3 * granule);
  const Mapping first(range, 0, PhysicalMemory(device(), granule));
  const Mapping second(range, granule, PhysicalMemory(device(), 2 * granule));
  fill({range.data(), range.size(), 1});
  check({range.data(), range.size(), 1});
  expect_right(range.size());
}

TEST_P(MappedBytes, TwoMappingsOfOneMemoryAreAliases) {
  const PhysicalMemory memory(device(), granule);
  const Mapping writer(AddressRange(device(), granule), 0, memory);
  const Mapping reader(AddressRange(device(), granule), 0, memory, AccessMode::read);
  for (const std::uint32_t pattern : {1, 2}) {
    fill({writer.data(), granule, pattern});
    check({reader.data(), granule, pattern});
  }
  expect_right(2 * granule);
}

TEST_P(MappedBytes, BelongToTheMemoryAndNotToTheAddress) {
  const AddressRange range(device(), 2 * granule);
  const PhysicalMemory one(device(), granule);
  const PhysicalMemory two(device(), granule);
  {
    const Mapping low(range, 0, one);
    const Mapping high(range, granule, two);
    fill({low.data(), granule, 1});
    fill({high.data(), granule, 2});
    finish();
  }
  const Mapping low(range, 0, two);
  Mapping high(range, granule, one, AccessMode::none);
  high.set_access(AccessMode::read);
  check({low.data(), granule, 2});
  check({high.data(), granule, 1});
  expect_right(2 * granule);
}

TEST_P(MappedBytes, StayUntilARecordedQueueIsDone) {
  {
    Mapping mapping(AddressRange(device(), granule), 0, PhysicalMemory(device(), granule));
    mapping.record_use(*queue);
    delay();
    fill({mapping.data(), granule, 1});
    check({mapping.data(), granule, 1});
  }
  expect_right(granule);
}

TEST_P(MappedBytes, AGrowableBufferKeepsThemUnderPendingWork) {
  std::size_t checked = 0;
  {
    GrowableBuffer buffer(std::size_t{1} << 32, *queue);
    std::vector<Contents> parts;
    const auto check_parts = [&] {
      for (const Contents& part : parts) check(part);
      checked += buffer.size();
    };
    delay();
    for (std::size_t more = 1001; more < 64 * kMebibyte; more *= 6) {
      const std::size_t old_size = buffer.size();
      buffer.resize(old_size + more);
      parts.push_back(
          {buffer.data<std::byte>() + old_size, more, static_cast<std::uint32_t>(parts.size())});
      fill(parts.back());
    }
    delay();
    check_parts();

    buffer.resize(buffer.size() - parts.back().size);
    parts.pop_back();
    buffer.shrink_to_fit();
    delay();
    check_parts();
  }
  expect_right(checked);
}

TEST_P(MappedBytes, AWriteToAReadOnlyMappingFaults) {
  Mapping mapping(AddressRange(device(), granule), 0, PhysicalMemory(device(), granule));
  mapping.record_use(*queue);
  fill({mapping.data(), granule, 1});
  mapping.set_access(AccessMode::read);
  check({mapping.data(), granule, 1});
  expect_right(granule);
  expect_fault([&] { fill({mapping.data(), 1, 2}); });
}

INSTANTIATE_TEST_SUITE_P(, MappedBytes, backends_with_bytes(), OnDevice::name);

using HostBytes = MappedBytes;

TEST_P(HostBytes, AnOffsetPicksItsPartOfTheMemory) {
  const PhysicalMemory memory(device(), 4 * granule);
  const Mapping whole(AddressRange(device(), memory.size()), 0, memory);
  const Mapping part(AddressRange(device(), memory.size()), granule, memory, 2 * granule, granule);
  EXPECT_EQ(part.size(), granule);
  fill({part.data(), granule, 1});
  check({whole.data<std::byte>() + 2 * granule, granule, 1});
  expect_right(granule);
}

TEST_P(HostBytes, AReadWithoutAccessFaults) {
  const Mapping mapping(AddressRange(device(), granule), 0, PhysicalMemory(device(), granule),
                        AccessMode::none);
  expect_fault([&] { check({mapping.data(), 1, 1}); });
}

TEST_P(HostBytes, AReadAfterUnmappingFaults) {
  const AddressRange range(device(), granule);
  Mapping(range, 0, PhysicalMemory(device(), granule)).unmap();
  expect_fault([&] { check({range.data(), 1, 1}); });
}

TEST_P(HostBytes, AWritePastAGrowableBuffersCapacityFaults) {
  GrowableBuffer buffer(64 * kMebibyte, *queue);
  buffer.resize(1);
  expect_fault([&] { fill({buffer.data<std::byte>() + buffer.capacity(), 1, 1}); });
}

INSTANTIATE_TEST_SUITE_P(, HostBytes, testing::Values(Backend::host), OnDevice::name);

}  // namespace
}  // namespace streampool::test
