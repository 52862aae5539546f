#!/usr/bin/env python3
"""Plants bugs in a copy of the engine, and checks that the tests catch each one.

All are built in at once, and an environment variable wakes one. With --check it only makes sure
that each still has its place in the source.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = ["test/oracle/oracle_test", "test/pool/engine_test"]

SWITCH = """
#include <cstdlib>
#include <string_view>
inline bool planted(std::string_view bug) {
  static const std::string_view awake = std::getenv("PLANTED");
  return awake == bug;
}
"""

# The name, the file in pool/, the right code, and what takes its place. BUG is true while the bug
# is awake, and @ stands for the right code.
BUGS = [
    ("a merge drops the newer epoch", "heap/heap.cpp",
     "fence.epoch = std::max(fence.epoch, theirs.epoch);", "if (!BUG) @"),
    ("a merge drops a neighbour's fence", "heap/heap.cpp",
     "fence.timeline = theirs.timeline;", "if (!BUG) @"),
    ("a cut across ranges inherits only the first", "heap/heap.cpp",
     "    inherit(range->fence);\n    unlist(range->above);", "if (!BUG) @"),
    ("a cut's tail gets the first range's fence", "heap/heap.cpp",
     "range->fence = range->above->fence;", "if (!BUG) @"),
    ("a trim unmaps under pending work", "heap/heap.cpp",
     "range->fence.is_finished()) visit(range);", "BUG || @"),
    ("a move takes a pending page", "caching/central_heap.cpp",
     "for (Heap& heap : arena_.heaps()) add_idle_pages(idle, heap, Heap::Scope::kLargest, pages);",
     """if (BUG) for (Heap& heap : arena_.heaps())
        heap.for_each_free_part([&](Extent part, Fence fence) {
          const Extent whole = pages.whole_pages(part);
          if (fence.is_finished() || whole.size == 0) return;
          Range* const range = heap.find_free(whole, ReuseFilter(*fence.timeline));
          if (range != nullptr && range->size == part.size) idle.push_back({range, whole});
        }); @"""),
    ("a range is ready one epoch early", "heap/heap.cpp",
     "range->fence.epoch > finished", "@ + (BUG ? 1 : 0)"),
    ("a fence is narrowed past the log's end", "heap/free_log.hpp",
     "forgotten_ > finished", "!BUG && @"),
    ("a wait is skipped", "caching/central_heap.cpp",
     "filter.queue().wait_for(fence);", "if (!BUG) @"),
    ("no fence covers a wait", "caching/central_heap.cpp",
     "ordered = filter.queue().cover_wait();", "if (!BUG) @"),
    ("a queue waits for an allocation's event", "caching/central_heap.cpp",
     "    ++waits_;", "@ if (BUG) filter.queue().close();"),
    ("a window closes under pending work", "heap/windows.cpp",
     "window->fence.is_finished()", "(BUG || @)"),
    ("a page goes back while a window maps it", "caching/page_mapper.cpp",
     "central_.cut_windows_at(doomed)", "(BUG ? std::vector<Windows::Closed>() : @)"),
    ("an unpooled block goes back at once", "pages/retired_segments.cpp",
     "!entry->fences.are_finished()", "!BUG && @"),
    ("a slab keeps its older epoch", "heap/slabs.cpp",
     "slab.fence.epoch = std::max(slab.fence.epoch, slot.fence.epoch);", "if (!BUG) @"),
    ("a slab takes a second queue's slot", "heap/arena.cpp",
     "!Slabs::can_put(*slot)", "!BUG && @"),
    ("a block of two queues awaits one", "heap/held_blocks.cpp",
     "entry->fences.size() <= 1", "BUG || @"),
    ("a dissolved slab forgets its fence", "heap/slabs.cpp",
     "Range* rest = std::exchange(slab.range, nullptr);", "@ if (BUG) slab.fence = {};"),
    ("a dissolved slab's slot forgets its fence", "heap/slabs.cpp",
     "BlockMap::remove_loose(slot, tables);", "@ if (BUG) slot.fence = {};"),
    ("a page is in a window twice", "caching/window_plan.cpp",
     "span.whole.end() == shared_page", "!BUG && @"),
    ("a window grows by its own pages", "caching/window_plan.cpp",
     "find_spans(*this, used, pieces)", "find_spans(*this, BUG ? decltype(used)() : used, pieces)"),
    ("a window grows past its addresses", "caching/growth_plan.cpp",
     "plan->base_end + plan->bytes() > base->addresses.end()", "!BUG && @"),
    ("a warm free ignores further users", "pool.hpp",
     "block->has_metadata ||\n", "(!BUG && block->has_metadata) ||\n"),
    ("a warm free forgets the allocating queue", "pool.hpp",
     "block->fence.timeline != &cache.queue()", "(!BUG && @)"),
    ("record_use is ignored", "caching/block_metadata.cpp",
     "fences.add(user.close_from_outside());", "if (!BUG) @"),
    ("reuse forgets the work before it", "caching/block_metadata.cpp",
     "!queue.follows(block.fence)", "!BUG && @"),
    ("a synchronous free forgets the allocating queue", "stack/allocator_stack.cpp",
     "!block.fence.timeline->is_host()", "!BUG && @"),
    ("memory taken behind the program's wait gets no fence", "order/reuse_filter.hpp",
     "own_epoch_ = std::max(own_epoch_, queue_.follows_since());", "if (!BUG) @"),
    ("a queue follows a later epoch than it waited for", "order/fence.hpp",
     "place->epoch >= fence.epoch", "(BUG || @)"),
    ("one finished event finishes them all", "order/timeline.cpp",
     "is_finished(events.back())", "(BUG ? is_finished(events.front()) : @)"),
    ("a queue waits for too early an event", "order/timeline.cpp",
     "event.epoch >= other.epoch", "(BUG || @)"),
    ("a queue waits for the whole device", "order/timeline.cpp", "!event.is_for_all", "(BUG || @)"),
    ("a queue waits for a late event", "order/timeline.cpp",
     "record_event(event_count_, /*is_for_all=*/has_event_per_free());",
     "@ if (BUG) waitable_ = epochs_.open - 1;"),
    ("a free's event moves past a wait", "order/timeline.cpp",
     "can_wait_for(newest.epoch)", "!BUG && @"),
    ("a raw user's later work is left out", "order/timeline.cpp", "kind_ == QueueKind::kDestroyed",
     "(BUG && is_raw()) || @"),
    ("an event's history covers later frees", "order/timeline.cpp",
     "has_event_per_free() ? epochs_.open - 1 : epochs_.open.fetch_add(1)",
     "BUG ? epochs_.open.load() : @"),
    ("a busy timeline passes to a new queue", "order/timeline_table.cpp",
     "timeline.is_drained()", "(BUG || @)"),
    ("a raw queue's timeline passes on during a call", "order/timeline_table.cpp",
     "timeline.pins_ == 0", "(BUG || @)"),
    ("a timeline that counts no pins passes on", "order/timeline_table.cpp",
     "!timeline.is_kept_ && try_retire", "(BUG || !timeline.is_kept_) && try_retire"),
    ("a graph reuses memory across a fork", "graph/position.cpp",
     "return lineage_->contains(node); });\n}", "if (BUG) return true; @"),
    ("a graph takes memory under outside work", "graph/position.cpp",
     "std::ranges::all_of(hazard.fences, is_clear)", "(BUG || @)"),
    ("a graph's chunk goes back under outside work", "graph/table.cpp",
     "!work.empty()", "!BUG && @"),
    ("a graph does not keep an older block", "graph/table.cpp",
     "place.graph.kept_blocks.insert(address).second", "!BUG && @"),
    ("a graph forgets a user's work from before it joined", "graph/heap.cpp",
     "point && point->capture == user.capture", "(BUG && point) || (@)"),
    ("a failed drop leaves the queue's epoch finished", "order/timeline.cpp",
     "++epochs_.open;", "if (!BUG) @"),
    ("a block whose clearing failed is reused at once", "adaptors/adaptor.hpp",
     "core().set_fence(*allocation.block,", "if (!BUG) @"),
    ("what the driver did not take back is forgotten", "device/deferred_releases.hpp",
     "defer(call);", "if (!BUG) @"),
    ("a pending slot's slab is not worth a wait", "caching/central_heap.cpp",
     "arena_.held_back_slab_bytes()", "(BUG ? 0 : @)"),
    ("the pages around pending bytes are not worth a wait", "caching/caching_allocator.cpp",
     "less_or_zero(idle.free_bytes, pages)", "(BUG ? idle.pending_bytes : @)"),
    ("a queue waits though the pool can grow", "caching/slow_path.cpp",
     "is_bounded ? await_backlog(miss)", "BUG || @"),
    ("a user that has left its timeline is forgotten", "order/queue_user.hpp",
     "timeline_->last_surviving_generation() >= first_", "!BUG && @"),
    ("a timeline's next user is forgotten", "order/queue_user.hpp",
     "last_ = timeline_->generation();", "if (!BUG) @"),
    ("a framework's free awaits only its own stream", "order/timeline.cpp",
     "  queues_.synchronize(queue_);",
     "@ if (BUG && is_framework()) epochs_.finished = epochs_.open.load();"),
    ("a queue follows a framework's frees by waiting for it", "order/timeline.cpp",
     "if (is_device_wide()) return {};", "if (BUG && is_framework()) return now(); @"),
    ("a synchronous free forgets a framework's queue", "order/timeline.cpp",
     "if (!has_event_per_free()) return now();\n  return kind_",
     "if (BUG && is_framework()) return {this, 0}; @"),
    ("a framework's timeline passes on under the device's work", "order/timeline_table.cpp",
     "withdrawn_frameworks_.front().is_finished()", "(BUG || @)"),
    ("a device's event covers later frees", "order/device_clock.cpp",
     "events_[event_count_++] = {closed, event};", "@ if (BUG) ++events_[event_count_ - 1].epoch;"),
    ("a framework's frees stay in a closed epoch", "order/device_clock.cpp",
     "timeline->open = open_;", "if (!BUG || timeline == timelines_.front()) @"),
    ("a framework's new timeline starts in a closed epoch", "order/device_clock.cpp",
     "timeline.open = open_;", "if (!BUG) @"),
    ("one finished event of the device finishes them all", "order/device_clock.cpp",
     "finish(events_.front().epoch);", "if (BUG) finish(events_[event_count_ - 1].epoch); else @"),
    ("a device's event is recorded in a capture", "order/device_clock.cpp",
     "family_.is_capture_known()", "!BUG && @"),
    ("a graph passes a framework's block to another stream", "graph/heap.cpp",
     "hazard.add_owner(position.framework());", "if (!BUG) @"),
    ("a graph forgets the work on a chunk that its stream freed", "graph/heap.cpp",
     "  range.hazard.fences.add(work);\n  work_.add(work);", "if (!BUG) { @ }"),
    ("a pause unmaps under its own copy", "pause/evacuation.cpp",
     "if (saves) queues.await(", "if (saves && !BUG) queues.await("),
    ("a resume forgets the pages that a failed one left", "pause/evacuation.cpp",
     "for (const Extent run : pages.backed_runs(kRunBytes)) restore(run);", "if (!BUG) @"),
    ("a pause saves again the pages that a failed resume left", "pause/evacuation.cpp",
     "std::clamp(evacuated_end_,", "std::clamp(BUG ? 0 : evacuated_end_,"),
    ("overflow reuses a block under its other users' work", "overflow/overflow_adaptor.cpp",
     "heap->core().central().prepare_to_put(work);", "if (BUG) work = {}; @"),
    ("overflow reuses a block under its own queue's work", "overflow/overflow_adaptor.cpp",
     "block.fence = freed.is_finished()", "block.fence = BUG || freed.is_finished()"),
    ("a page leaves the host before its copy is done", "overflow/overflow_heap.cpp",
     "backend_.queues().synchronize(copying);", "if (!BUG) @"),
    ("a block comes home in part", "overflow/overflow_heap.cpp",
     "if (is_tied && !runs.empty()", "if (!BUG && is_tied && !runs.empty()"),
    ("a block of overflow enters the pool's cache", "overflow/overflow_adaptor.cpp",
     "block->has_metadata = true;", "if (!BUG) @"),
    ("a miss spares a cached block of the main heap", "heap/arena.cpp",
     "block->is_aside = is_side_zone(zone) &&", "block->is_aside = (BUG || is_side_zone(zone)) &&"),
    ("a small pool spares cached blocks", "policy/policy.cpp",
     "std::min(side_bytes, most_cached)", "(BUG ? 0 : @)"),
]  # fmt: skip


def planted_sources(root):
    sources = {"base/units.hpp": (root / "pool/base/units.hpp").read_text() + SWITCH}
    for name, file, right, wrong in BUGS:
        text = sources.setdefault(file, (root / "pool" / file).read_text())
        if text.count(right) != 1:
            sys.exit(f"{name}: pool/{file} has {text.count(right)} of: {right}")
        sources[file] = text.replace(
            right, wrong.replace("BUG", f'planted("{name}")').replace("@", right)
        )
    for file in sources.keys() - {"base/units.hpp"}:
        sources[file] = '#include "pool/base/units.hpp"\n' + sources[file]
    return sources


def build(root, copy):
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=root, text=True)
    for file in files.rstrip("\0").split("\0"):
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / file, copy / file)
    shutil.copytree(root / "toolchain/cuda", copy / "toolchain/cuda")
    for file, text in planted_sources(root).items():
        (copy / "pool" / file).write_text(text)
    targets = ["//" + ":".join(test.rsplit("/", 1)) for test in TESTS]
    bazel = [os.environ.get("BAZEL", "bazel"), "--batch", f"--output_base={copy}.out"]
    flags = ["--copt=-Wno-error", "--copt=-w", *sys.argv[1:]]
    subprocess.run([*bazel, "build", *flags, *targets], cwd=copy, check=True)


def first_to_fail(copy, bug):
    for test in TESTS:
        result = subprocess.run(
            [copy / "bazel-bin" / test, "--gtest_fail_fast", "--gtest_brief"],
            cwd=copy,
            env=os.environ | {"PLANTED": bug},
            capture_output=True,
            check=False,
        )
        if result.returncode != 0:
            return test
    return None


def main():
    if sys.argv[1:] == ["--check"]:
        planted_sources(Path.cwd())
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy"
        build(Path(__file__).resolve().parents[2], copy)
        if test := first_to_fail(copy, "none"):
            sys.exit(f"{test} fails with no bug awake")
        missed = 0
        for name, *_ in BUGS:
            test = first_to_fail(copy, name)
            missed += test is None
            print(f"{name}: {f'caught by {test}' if test else 'MISSED'}", flush=True)
    print(f"{len(BUGS) - missed} of {len(BUGS)} planted bugs were caught")
    sys.exit(missed != 0)


if __name__ == "__main__":
    main()
