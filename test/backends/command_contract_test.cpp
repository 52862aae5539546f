#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <vector>

#include "pool/base/failure.hpp"
#include "test/backends/contract.hpp"

namespace streampool::test {
namespace {

using engine::Advice;
using engine::Extent;
using engine::MemoryKind;
using engine::Place;

constexpr std::size_t kSize = 64 * engine::kKiB;

class CommandContract : public ContractWithCommands {
 protected:
  struct Buffer {
    const char* name;
    Extent memory;
  };

  engine::QueueHandle queue() { return device().queue(); }
  void copy(Extent to, Extent from) { commands().copy(queue(), to.address, from.address, to.size); }

  /// One of each kind, and `ordinary`.
  std::vector<Buffer> buffers(Bytes& ordinary) {
    std::vector<Buffer> all{{"ordinary memory", extent_of(ordinary)}};
    for (const MemoryKind kind : device().kinds()) {
      all.push_back({name_of(kind), device().allocate(kind, ordinary.size())});
    }
    return all;
  }

  /// Expects each hint, on each shared kind, to succeed or be unsupported, and to keep the bytes.
  void expect_harmless(const std::vector<std::function<void(Extent)>>& hints) {
    if (backend().memory_of(MemoryKind::kShared) == nullptr) {
      GTEST_SKIP() << "the device has no shared memory";
    }
    const Bytes bytes = noise(kSize, 1);
    for (const MemoryKind kind : device().kinds()) {
      if (kind == MemoryKind::kDevice || engine::is_host(kind)) continue;
      const Extent memory = device().allocate(kind, kSize);
      device().write(memory.address, bytes);
      for (std::size_t i = 0; i < hints.size(); ++i) {
        SCOPED_TRACE(testing::Message() << "hint " << i << " on " << name_of(kind));
        expect_success_or_unsupported([&] { hints[i](memory); });
        expect_success_or_unsupported([&] { hints[i]({memory.address + 256, 1000}); });
        EXPECT_TRUE(device().holds(memory.address, bytes));
      }
    }
  }

 private:
  static void expect_success_or_unsupported(const std::function<void()>& action) {
    try {
      action();
    } catch (const engine::Failure& failure) {
      EXPECT_EQ(failure.cause(), engine::Failure::Cause::kUnsupported) << failure.what();
      EXPECT_STRNE(failure.what(), "");
    }
  }
};

TEST_P(CommandContract, CopiesExactlyItsBytesBetweenAnyTwoKinds) {
  Bytes ordinary_source(kSize);
  Bytes ordinary_target(kSize);
  const std::vector<Buffer> targets = buffers(ordinary_target);
  unsigned seed = 0;
  for (const Buffer& source : buffers(ordinary_source)) {
    const Bytes sent = noise(kSize, ++seed);
    device().write(source.memory.address, sent);
    for (const Buffer& target : targets) {
      SCOPED_TRACE(testing::Message() << "from " << source.name << " to " << target.name);
      Bytes expected = noise(kSize, ++seed);
      device().write(target.memory.address, expected);
      commands().copy(queue(), target.memory.address + 3, source.memory.address + 10, kSize - 17);
      std::copy_n(sent.begin() + 10, kSize - 17, expected.begin() + 3);
      EXPECT_TRUE(device().holds(target.memory.address, expected));
    }
    EXPECT_TRUE(device().holds(source.memory.address, sent)) << source.name;
  }
}

TEST_P(CommandContract, CopiesWithinOneAllocation) {
  Bytes ordinary(kSize);
  for (const auto& [name, memory] : buffers(ordinary)) {
    Bytes expected = noise(kSize, 1);
    device().write(memory.address, expected);
    commands().copy(queue(), memory.address + kSize / 2, memory.address, kSize / 2);
    commands().copy(queue(), memory.address, memory.end() - 1, 1);
    std::copy_n(expected.begin(), kSize / 2, expected.begin() + kSize / 2);
    expected.front() = expected.back();
    EXPECT_TRUE(device().holds(memory.address, expected)) << name;
  }
}

TEST_P(CommandContract, FillsExactlyItsBytesWithEachSizeOfPattern) {
  const std::size_t largest = commands().largest_fill_pattern();
  ASSERT_TRUE(std::has_single_bit(largest));
  for (const MemoryKind kind : device().kinds()) {
    const Extent memory = device().allocate(kind, kSize);
    for (std::size_t width = 1; width <= std::min(largest, kSize / 8); width *= 2) {
      const Bytes pattern = noise(width, 1);
      // An odd multiple, so that the start has no more alignment than is owed.
      const std::size_t start = (engine::round_up(memory.address, width) | width) - memory.address;
      for (const std::size_t size : {width, kSize - 3 * width}) {
        Bytes expected = noise(kSize, 2);
        device().write(memory.address, expected);
        commands().fill(queue(), {memory.address + start, size}, pattern);
        for (std::size_t i = 0; i < size; ++i) expected[start + i] = pattern[i % width];
        EXPECT_TRUE(device().holds(memory.address, expected))
            << size << " bytes of " << name_of(kind) << " with a pattern of " << width;
      }
    }
  }
}

TEST_P(CommandContract, AFillReadsItsPatternBeforeItReturns) {
  const Extent memory = device().allocate(MemoryKind::kDevice, kSize);
  Bytes pattern{std::byte{1}};
  // A driver may wait for its queues as it loads its code for a fill.
  commands().fill(queue(), memory, pattern);
  device().synchronize();

  Gate gate;
  stall(queue(), gate);
  pattern.front() = std::byte{2};
  commands().fill(queue(), memory, pattern);
  pattern.front() = std::byte{3};
  EXPECT_FALSE(*passed_gate);
  gate.open();
  device().synchronize();
  EXPECT_TRUE(device().holds(memory.address, Bytes(kSize, std::byte{2})));
}

TEST_P(CommandContract, CommandsKeepTheirPlaceAmongHostTasksAndDoNotHoldTheHost) {
  if (backend().memory_of(MemoryKind::kHost) == nullptr) {
    GTEST_SKIP() << "the device has no host memory";
  }
  const Extent input = device().allocate(MemoryKind::kHost, kSize);
  const Extent copied = device().allocate(MemoryKind::kHost, kSize);
  const Extent filled = device().allocate(MemoryKind::kHost, kSize);
  unsigned seed = 0;
  for (const MemoryKind kind : device().kinds()) {
    SCOPED_TRACE(name_of(kind));
    const Extent memory = device().allocate(kind, kSize);
    const auto enqueue_commands = [&](std::byte filler) {
      copy(memory, input);
      copy(copied, memory);
      commands().fill(queue(), memory, {&filler, 1});
      copy(filled, memory);
    };
    // A driver may wait for its queues as it loads its code for these.
    enqueue_commands(std::byte{0});
    device().synchronize();

    const Bytes sent = noise(kSize, ++seed);
    Gate gate;
    stall(queue(), gate);
    if (has_bytes()) {
      queues().submit(queue(), [=] { std::ranges::copy(sent, on_host(input).begin()); });
    }
    enqueue_commands(std::byte{7});
    if (has_bytes()) {
      queues().submit(queue(), [=] {
        EXPECT_TRUE(are_equal(on_host(copied), sent));
        EXPECT_TRUE(are_equal(on_host(filled), Bytes(kSize, std::byte{7})));
      });
    }
    EXPECT_FALSE(*passed_gate);
    gate.open();
    device().synchronize();
  }
}

TEST_P(CommandContract, ACopyOfOrdinaryMemoryKeepsItsPlaceAmongHostTasks) {
  if (!has_bytes()) GTEST_SKIP() << "the device has no bytes";
  const Extent memory = device().allocate(MemoryKind::kDevice, kSize);
  const Bytes sent = noise(kSize, 1);
  device().write(memory.address, sent);
  Bytes received(kSize);
  Bytes seen_before;
  Bytes seen_after;
  queues().submit(queue(), [&] { seen_before = received; });
  copy(extent_of(received), memory);
  queues().submit(queue(), [&] { seen_after = received; });
  device().synchronize();
  EXPECT_TRUE(are_equal(seen_before, Bytes(kSize)));
  EXPECT_TRUE(are_equal(seen_after, sent));
}

TEST_P(CommandContract, AnEventCarriesACommandsBytesToAnotherQueue) {
  const Extent first = device().allocate(MemoryKind::kDevice, kSize);
  const Extent second = device().allocate(MemoryKind::kDevice, kSize);
  const Extent third = device().allocate(MemoryKind::kDevice, kSize);
  const Bytes sent = noise(kSize, 1);
  device().write(second.address, noise(kSize, 2));
  copy(third, second);
  device().write(first.address, sent);

  const engine::QueueHandle producer = queues().create_queue();
  Gate gate;
  stall(producer, gate);
  commands().copy(producer, second.address, first.address, kSize);
  const engine::EventHandle produced = queues().record(producer, engine::EventHandle::kNone);
  queues().wait(queue(), produced);
  copy(third, second);
  EXPECT_TRUE(device().has_pending_work(queue()));
  gate.open();
  EXPECT_TRUE(device().holds(third.address, sent));
  queues().destroy_event(produced);
  queues().destroy_queue(producer);
}

TEST_P(CommandContract, PrefetchingSucceedsOrIsUnsupported) {
  expect_harmless({[&](Extent memory) { commands().prefetch(queue(), memory, Place::kDevice); },
                   [&](Extent memory) { commands().prefetch(queue(), memory, Place::kHost); }});
}

TEST_P(CommandContract, AdviceSucceedsOrIsUnsupported) {
  std::vector<std::function<void(Extent)>> hints;
  for (const Advice advice :
       {Advice::kReadMostly, Advice::kPreferDevice, Advice::kPreferHost, Advice::kAccessedByDevice,
        Advice::kAccessedByHost, Advice::kNonAtomicMostly, Advice::kCached, Advice::kUncached}) {
    for (const bool holds : {true, false}) {
      hints.emplace_back(
          [=, this](Extent memory) { commands().advise(queue(), memory, advice, holds); });
    }
  }
  expect_harmless(hints);
}

INSTANTIATE_TEST_SUITE_P(All, CommandContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
