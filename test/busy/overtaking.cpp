#include "test/busy/overtaking.hpp"

#include <new>
#include <optional>

#include "pool/base/units.hpp"
#include "test/busy/native_queues.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

void race(Release release, std::size_t size, Allocator& allocator, Kernels& kernels) {
  const NativeQueues queues(allocator.pool().device());
  const auto allocate = [&](const Stream& stream) {
    void* const block = allocator.allocate(size, default_alignment, stream);
    if (block == nullptr) throw std::bad_alloc();
    return block;
  };
  std::optional<Stream> stalled = allocator.create_stream();
  Stream runner = allocator.create_stream();
  const bool runner_owns = release == Release::kFreedElsewhereAfterRecordUse;
  const Stream& owner = runner_owns ? runner : *stalled;

  const Contents victim{allocate(owner), size, 1};
  kernels.fill(owner.native, victim);
  queues.synchronize(owner.native);
  Gate gate;
  queues.submit(stalled->native, gate.task());
  kernels.check(stalled->native, victim);

  const std::uint64_t waits_before = allocator.pool().stats().waits;
  if (runner_owns) allocator.record_use(victim.data, *stalled);
  allocator.deallocate(victim.data, owner);
  if (release == Release::kTakenAgainAndFreedUnusedElsewhere) {
    allocator.deallocate(allocate(*stalled), runner);
  } else if (release == Release::kFreedThenQueueDropped) {
    stalled.reset();
    runner = allocator.create_stream();  // CUDA gives it the handle of the one just destroyed.
  }

  const Contents intruder{allocate(runner), size, 2};
  kernels.fill(runner.native, intruder);
  // The runner goes first, unless the pool has rightly put it behind the stalled queue.
  if (allocator.pool().stats().waits == waits_before) queues.synchronize(runner.native);
  gate.open();
  kernels.check(runner.native, intruder);
  allocator.deallocate(intruder.data, runner);
  kernels.finish();
}

}  // namespace

std::uint64_t overtake(Release release, Allocator& allocator, Kernels& kernels) {
  if (release == Release::kFreedElsewhereAfterRecordUse && !allocator.has_full_api()) return 0;
  std::uint64_t bytes_to_check = 0;
  for (const std::size_t size : {std::size_t{1000}, 300 * engine::kKiB, 5 * engine::kMiB}) {
    race(release, size, allocator, kernels);
    bytes_to_check += 2 * size;
  }
  return bytes_to_check;
}

}  // namespace streampool::test
