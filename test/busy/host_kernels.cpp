#include <atomic>
#include <cstring>
#include <thread>

#include "test/busy/kernels.hpp"
#include "test/busy/native_queues.hpp"

namespace streampool::test {
namespace {

using Word = std::uint64_t;

/// Calls `visit(place, word, length)` for each word of the pattern. The last may be cut short.
template <typename Visit>
void for_each_word(const Contents& contents, Visit visit) {
  constexpr Word kPatternStep = 0xD6E8FEB86659FD93;
  constexpr Word kWordStep = 0x9E3779B97F4A7C15;
  Word word = (contents.pattern + Word{1}) * kPatternStep;
  auto* place = static_cast<std::byte*>(contents.data);
  std::size_t left = contents.size;
  for (; left >= sizeof(Word); left -= sizeof(Word), place += sizeof(Word), word += kWordStep) {
    visit(place, word, sizeof(Word));
  }
  visit(place, word, left);
}

std::uint64_t count_wrong_bytes(const Contents& contents) {
  std::uint64_t wrong = 0;
  for_each_word(contents, [&](const std::byte* place, Word expected, std::size_t length) {
    Word found = expected;
    std::memcpy(&found, place, length);
    for (Word difference = found ^ expected; difference != 0; difference >>= 8) {
      wrong += (difference & 0xFF) != 0 ? 1 : 0;
    }
  });
  return wrong;
}

class HostKernels final : public Kernels {
 public:
  explicit HostKernels(const Device& device) : queues_(device) {}
  ~HostKernels() override { finish(); }

  void fill(void* queue, const Contents& contents) override {
    queues_.submit(queue, [contents] {
      for_each_word(contents, [](std::byte* place, Word word, std::size_t length) {
        std::memcpy(place, &word, length);
      });
    });
  }

  void check(void* queue, const Contents& contents) override {
    // Relaxed, or the counters would order the queues in ThreadSanitizer's eyes.
    queues_.submit(queue, [this, contents] {
      wrong_bytes_.fetch_add(count_wrong_bytes(contents), std::memory_order_relaxed);
      checked_bytes_.fetch_add(contents.size, std::memory_order_relaxed);
    });
  }

  void delay(void* queue, std::chrono::nanoseconds duration) override {
    queues_.submit(queue, [duration] { std::this_thread::sleep_for(duration); });
  }

  Tally finish() override {
    queues_.block_until(queues_.record_all());
    return {.checked_bytes = checked_bytes_, .wrong_bytes = wrong_bytes_};
  }

 private:
  const NativeQueues queues_;
  std::atomic<std::uint64_t> checked_bytes_ = 0;
  std::atomic<std::uint64_t> wrong_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernels> make_host_kernels(const Device& device) {
  return std::make_unique<HostKernels>(device);
}

}  // namespace streampool::test
