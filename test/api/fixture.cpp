#include "test/api/fixture.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <tuple>

namespace streampool::test {

Pool mapped_pool(const Device& device, const std::string& knobs) {
  return Pool(device, device.backend() == Backend::host ? "mapping=on," + knobs : knobs);
}

bool overlap(const void* first, const void* second, std::size_t size) {
  const auto one = std::bit_cast<std::uintptr_t>(first);
  const auto other = std::bit_cast<std::uintptr_t>(second);
  return one < other + size && other < one + size;
}

testing::AssertionResult is_unchanged(const Pool& pool, const PoolStats& before) {
  const auto fields = [](const PoolStats& stats) {
    return std::tuple(stats.allocated_bytes, stats.reserved_bytes, stats.peak_reserved_bytes,
                      stats.driver_calls, stats.stitches, stats.waits);
  };
  const auto now = fields(pool.stats());
  if (now == fields(before)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the stats went from " << testing::PrintToString(fields(before)) << " to "
         << testing::PrintToString(now);
}

std::string stderr_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return testing::internal::GetCapturedStderr();
}

void Api::SetUp() {
  unsetenv("STREAMPOOL_CONF");
  OnBackend::SetUp();
  if (IsSkipped()) return;
  if (GetParam() != Backend::sim) kernels_ = make_kernels(device());
  a_.emplace(device());
  b_.emplace(device());
  finish();  // Pools that earlier tests dropped give their memory back now, not during this one.
}

void Api::TearDown() {
  unsetenv("STREAMPOOL_CONF");
  if (!b_) return;
  finish();
  // A dropped pool may have put off its last trim, which would skew the next test's figures.
  for (const Pool& pool : all_pools()) pool.trim_to(0);
  if (kernels_ == nullptr) return;
  const Tally tally = kernels_->finish();
  EXPECT_EQ(tally.checked_bytes, bytes_to_check_);
  EXPECT_EQ(tally.wrong_bytes, 0U);
}

Contents Api::fill(const Queue& queue, void* data, std::size_t size) {
  const Contents contents{data, size, ++patterns_};
  kernels_ ? kernels_->fill(queue.native(), contents) : queue.submit([] {});
  return contents;
}

void Api::check(const Queue& queue, const Contents& contents) {
  bytes_to_check_ += contents.size;
  kernels_ ? kernels_->check(queue.native(), contents) : queue.submit([] {});
}

void Api::delay(const Queue& queue, std::chrono::milliseconds duration) {
  kernels_ ? kernels_->delay(queue.native(), duration) : queue.submit([] {});
}

void Api::finish() {
  if (kernels_ != nullptr) kernels_->finish();
  a().synchronize();
  b().synchronize();
}

void* Api::use_and_free(const Pool& pool, std::size_t size, const Queue& queue) {
  const Buffer buffer(pool, size, queue);
  const std::size_t touched = is_on_stand_in() ? std::min(size, 128 * kMebibyte) : size;
  check(queue, fill(queue, buffer.data<std::byte>() + (size - touched), touched));
  return buffer.data();
}

std::vector<Buffer> Api::fragment(const Pool& pool, std::size_t count, std::size_t size) {
  std::vector<Buffer> blocks(count);
  for (Buffer& block : blocks) block = Buffer(pool, size, a());
  for (std::size_t index = 0; index < count; index += 2) blocks[index].reset();
  std::erase_if(blocks, [](const Buffer& block) { return block.data() == nullptr; });
  return blocks;
}

}  // namespace streampool::test
