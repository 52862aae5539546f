#include "backends/level_zero/staged_copy.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "backends/level_zero/memory.hpp"
#include "pool/base/log.hpp"

namespace streampool::level_zero {
namespace {

constexpr std::size_t kLargestBuffer = 16 * engine::kMiB;

class PinnedBuffer {
 public:
  PinnedBuffer(Context& context, const Device& device, std::size_t size)
      : pinned_(context, device, MemoryKind::kHost) {
    const std::optional<Address> address = pinned_.allocate(size);
    if (!address) {
      throw_driver_failure(
          "zeMemAllocHost has no room for a copy between devices without peer access");
    }
    extent_ = {*address, size};
  }
  PinnedBuffer(const PinnedBuffer&) = delete;
  PinnedBuffer& operator=(const PinnedBuffer&) = delete;

  ~PinnedBuffer() {
    if (is_abandoned_) return;
    engine::logging_failure("ending a copy", [&] { pinned_.deallocate(extent_); });
  }

  void abandon() { is_abandoned_ = true; }
  [[nodiscard]] Extent extent() const { return extent_; }

 private:
  Memory pinned_;
  Extent extent_;
  bool is_abandoned_ = false;
};

struct StagedCopy {
  StagedCopy(Context& context, const Device& to, const Device& from, std::size_t size)
      : buffer(context, from,
               std::min(engine::round_up(size, engine::kMinAlignment), kLargestBuffer)),
        reader(context.events(), from, context.handle(), std::nullopt),
        writer(context.events(), to, context.handle(), std::nullopt) {}
  StagedCopy(const StagedCopy&) = delete;
  StagedCopy& operator=(const StagedCopy&) = delete;

  ~StagedCopy() {
    if (!reader.finish() || !writer.finish()) buffer.abandon();
  }

  PinnedBuffer buffer;
  List reader;
  List writer;
};

}  // namespace

void copy_through_host(Context& context, List& list, Endpoint to, Endpoint from, std::size_t size) {
  const auto staged = std::make_shared<StagedCopy>(context, to.device, from.device, size);
  const Extent buffer = staged->buffer.extent();
  // The parts that are under way must precede the list's later work all the same. If even this
  // fails, the host waits for them in ~StagedCopy.
  ScopeGuard appending([&] {
    list.wait(staged->reader.record());
    list.wait(staged->writer.record(), staged);
  });
  Event turn = list.record();
  for (std::size_t done = 0; done < size; done += buffer.size) {
    const std::size_t part = std::min(buffer.size, size - done);
    staged->reader.wait(turn);
    staged->reader.copy(buffer.address, from.address + done, part);
    staged->writer.wait(staged->reader.record());
    staged->writer.copy(to.address + done, buffer.address, part);
    turn = staged->writer.record();
  }
  list.wait(turn, staged);
  appending.dismiss();
}

}  // namespace streampool::level_zero
