// What a backend owes the engine: plain memory, and queues with events. The rest is optional.
// Any call may come from any thread, and reports an error by throwing Failure. One that throws has
// given nothing back, unless the device is lost, so it may be made again.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "pool/base/interface.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/base/units.hpp"

namespace streampool::engine {

struct MemoryInfo {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

enum class MemoryKind : std::uint8_t {
  kDevice,
  kHost,            ///< Pinned, and within reach of every device of the family.
  kWriteCombined,   ///< The same, but quick only for the host to write.
  kShared,          ///< Moves between the host and the device.
  kReadOnlyShared,  ///< The same, and kernels never write it.
};

constexpr bool is_host(MemoryKind kind) {
  return kind == MemoryKind::kHost || kind == MemoryKind::kWriteCombined;
}

/// Plain memory of one kind.
class MemoryProvider : public Interface {
 public:
  /// `size` is a multiple of kMinAlignment, and for a heap's segment of 2 MiB. The result is
  /// aligned to at least kMinAlignment, and is empty when memory has run out.
  virtual std::optional<Address> allocate(std::size_t size) = 0;
  /// No queue uses the memory any more.
  virtual void deallocate(Extent memory) = 0;
  /// Whether `deallocate` may wait for all the device's work.
  virtual bool blocks_to_deallocate() { return false; }
  virtual MemoryInfo info() = 0;
};

enum class PageHandle : std::uint64_t {};
enum class Access { kNone, kRead, kReadWrite };

/// Physical memory and addresses, taken apart. Addresses, sizes and offsets are multiples of
/// `granularity()`. Nothing here waits for queues.
class PageProvider : public Interface {
 public:
  /// A power of two.
  virtual std::size_t granularity() = 0;
  virtual std::size_t recommended_granularity() { return granularity(); }

  /// Empty when refused. `hint` is a wish for the address, or 0.
  virtual std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) = 0;
  /// One whole reservation, with nothing mapped in it.
  virtual void unreserve(Extent reservation) = 0;

  /// Empty when memory has run out.
  virtual std::optional<PageHandle> create(std::size_t size) = 0;
  /// Whether `create_on_host` works.
  virtual bool has_host_pages() { return false; }
  /// As `create`, but of pinned host memory, which work reaches as it does any other page.
  virtual std::optional<PageHandle> create_on_host(std::size_t /*size*/) { return std::nullopt; }
  /// The page is mapped nowhere.
  virtual void destroy(PageHandle page) = 0;

  /// Whether `map` takes less than a whole page.
  virtual bool maps_parts() { return false; }
  /// Whether a page may be mapped at several addresses at once.
  virtual bool maps_twice() { return true; }
  /// Into addresses that any device of the family has reserved. A new mapping has no access. False,
  /// with nothing changed, when the driver has no memory for its tables.
  virtual bool map(Extent where, PageHandle page, std::size_t offset) = 0;
  /// One or more whole, adjacent mappings. If it throws, some may be gone, and the same call does
  /// the rest.
  virtual void unmap(Extent mappings) = 0;
  /// Sets this device's access to whole, adjacent mappings, which another device of the family may
  /// have made. False as for `map`.
  virtual bool set_access(Extent mappings, Access access) = 0;
  virtual Access access(Address address) = 0;
};

enum class QueueHandle : std::uintptr_t {};
enum class EventHandle : std::uintptr_t { kNone };

/// Queues, and events that mark a point in one. All that is enqueued through a backend runs in
/// order. An event may be waited for by a queue of any device of the family.
class QueueProvider : public Interface {
 public:
  virtual QueueHandle create_queue() = 0;
  /// Work that is still pending runs to its end, and the queue's events stay valid.
  virtual void destroy_queue(QueueHandle queue) = 0;
  virtual void synchronize(QueueHandle queue) = 0;
  /// Whether the queue has done all its work. Worth overriding where an event that has just been
  /// recorded takes a moment to finish.
  virtual bool is_idle(QueueHandle queue) {
    const EventHandle event = record(queue, EventHandle::kNone);
    const ScopeGuard recording([&] { destroy_event(event); });
    return is_finished(event);
  }
  /// Runs `task` on a host thread in queue order. Work submitted later waits for it.
  virtual void submit(QueueHandle queue, std::function<void()> task) = 0;

  /// Calls `enqueue`, which gives the queue work through the driver's own calls. That work is in
  /// order with all that the backend enqueues, and no other thread touches the queue meanwhile.
  virtual void submit_native(QueueHandle /*queue*/, const std::function<void()>& enqueue) {
    enqueue();
  }

  /// Comes before any use of a queue that the backend did not create, and after `check_queue`.
  /// Calls nest.
  virtual void borrow_queue(QueueHandle /*queue*/) {}
  /// The owner may destroy the queue after this. Its events stay valid.
  virtual void return_queue(QueueHandle /*queue*/) {}
  /// Whether each free must record an event: because only that keeps the owner's later work behind
  /// the earlier, or because other threads may not touch the queue. Makes no driver call.
  virtual bool needs_event_at_free(QueueHandle /*queue*/) { return false; }
  /// Whether the queue's events can only be polled, and a command of the pool's would not follow
  /// its earlier work. Blocks are freed on such a queue, and never allocated.
  virtual bool is_unordered(QueueHandle /*queue*/) { return false; }

  /// One value for all the spellings of a queue. Makes no driver call.
  virtual QueueHandle canonical(QueueHandle queue) { return queue; }
  /// Whether the handle means another queue in every thread. Makes no driver call.
  virtual bool is_per_thread(QueueHandle /*queue*/) { return false; }
  /// Throws unless the handle can stand for a queue of this device.
  virtual void check_queue(QueueHandle queue) = 0;
  /// A number that no other queue of the process ever has, unlike a handle's value. Empty while
  /// the queue is capturing a graph.
  virtual std::optional<std::uint64_t> identify(QueueHandle queue) = 0;
  /// Worth overriding where it is cheaper than `identify`.
  virtual bool is_capturing(QueueHandle queue) { return !identify(queue); }

  /// Marks the end of the work that `queue` holds now. On success `spare`, unless it is kNone, is
  /// used up: it may come back as the result. Waits already made on it keep their meaning. It must
  /// see all that any thread has finished enqueuing, as under a shared lock: a free has no memory
  /// barrier.
  virtual EventHandle record(QueueHandle queue, EventHandle spare) = 0;
  /// Like `record`, for the work of every queue of the device, destroyed ones included.
  virtual EventHandle record_all(EventHandle spare) = 0;
  /// Whether `record_all` waits for that work, for lack of such an event.
  virtual bool blocks_to_record_all() { return false; }
  /// Waits already made on the event keep their meaning.
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual bool is_finished(EventHandle event) = 0;
  /// Blocks until the event is finished.
  virtual void await(EventHandle event) {
    while (!is_finished(event)) pause(std::chrono::microseconds(50));
  }
  /// The driver's own handle for an event that `record` gave; null where there is no such thing.
  virtual void* native_event(EventHandle /*event*/) { return nullptr; }
  /// Stands for the caller's event, which outlives the result and all waits on it. kNone where
  /// there is no such thing. It is never a spare, and goes through `return_event`.
  virtual EventHandle borrow_event(void* /*native*/) { return EventHandle::kNone; }
  virtual void return_event(EventHandle /*event*/) noexcept {}
  /// Later work of `queue` waits for the event. The host does not.
  virtual void wait(QueueHandle queue, EventHandle event) = 0;
  /// Lets the device get on for about `duration`, while the host waits for events by polling.
  virtual void pause(std::chrono::nanoseconds duration) { std::this_thread::sleep_for(duration); }
  /// The clock by which such a wait ends.
  virtual std::chrono::nanoseconds now() {
    return std::chrono::steady_clock::now().time_since_epoch();
  }
};

enum class Place : std::uint8_t { kDevice, kHost };

enum class Advice : std::uint8_t {
  kReadMostly,
  kPreferDevice,
  kPreferHost,
  kAccessedByDevice,
  kAccessedByHost,
  kNonAtomicMostly,
  kCached,
  kUncached,
};

/// Work on memory, in queue order. No size is 0. A call returns without waiting for the queue,
/// unless the driver has to for memory that is neither pinned nor imported.
class CommandProvider : public Interface {
 public:
  /// Between any kinds of memory, the process's ordinary memory included. The two do not overlap,
  /// and neither crosses an end of an imported range.
  virtual void copy(QueueHandle queue, Address to, Address from, std::size_t size) = 0;
  /// A power of two.
  virtual std::size_t largest_fill_pattern() = 0;
  /// The pattern's size is a power of two that divides the extent's address and size. The pattern
  /// is read before the call returns.
  virtual void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) = 0;

  // These two take shared memory, and throw kUnsupported, naming what the device lacks.
  virtual void prefetch(QueueHandle queue, Extent memory, Place to) = 0;
  virtual void advise(QueueHandle queue, Extent memory, Advice advice, bool holds) = 0;
};

/// Makes the process's ordinary memory quick to copy, for every device of the family.
class ImportProvider : public Interface {
 public:
  /// A power of two, of which ranges' addresses and sizes are multiples.
  virtual std::size_t granularity() = 0;
  /// The range overlaps no other that is imported here. False, with nothing changed, if the driver
  /// knows some of it already, as it does pinned memory.
  virtual bool import_range(Extent range) = 0;
  /// One whole imported range, which no queue uses any more.
  virtual void release_range(Extent range) = 0;
};

enum class GraphNode : std::uintptr_t {};

/// Where a queue stands in a graph that is being captured.
struct CapturePoint {
  /// Not 0, and no other capture of the process has it.
  std::uint64_t capture = 0;
  /// The nodes that its next work comes straight after.
  std::vector<GraphNode> frontier;
};

/// Looks into graph captures, which the program begins and ends. No call voids one.
class CaptureProvider : public Interface {
 public:
  /// Empty unless the queue takes part in a capture that is still valid.
  virtual std::optional<CapturePoint> point_of(QueueHandle queue) = 0;
  /// Its `capture` alone. Unlike `point_of`, safe while another thread gives the queue work.
  virtual std::optional<std::uint64_t> capture_of(QueueHandle queue) {
    const std::optional<CapturePoint> point = point_of(queue);
    return point ? std::optional(point->capture) : std::nullopt;
  }
  virtual std::vector<GraphNode> predecessors(GraphNode node) = 0;
  /// `task` runs once the queue's capture is abandoned, or else once its graph, all copies of that
  /// and all their launches have gone. It runs on any thread, and may call the backend.
  virtual void on_drop(QueueHandle queue, std::function<void()> task) = 0;
};

class SharingProvider;

/// Whose memory a device reaches.
enum class Reach : std::uint8_t { kHost, kDevice, kOwnShared, kOthersShared, kSystem };

struct Capabilities {
  bool access = false;
  bool atomic = false;
  bool concurrent = false;
  bool concurrent_atomic = false;
};

/// How memory's contents can be got at.
enum class Contents : std::uint8_t {
  kOutOfReach,  ///< A simulated device has none, and a custom one has no commands.
  kOnDevice,
  kManaged,
  kPinned,
  kOrdinary,  ///< The host backend's, whose queues are threads of the process.
};

/// One device.
class Backend : public Interface {
 public:
  virtual std::string name() = 0;
  // The driver's own handles, or null where there is no such thing.
  virtual void* native_context() { return nullptr; }
  virtual void* native_device() { return nullptr; }
  /// A sub-device has that of the whole device.
  virtual int ordinal() = 0;

  /// Equal for devices that share host memory and events, as those of one SYCL context do.
  virtual const void* family() { return this; }
  /// Within a family, equal for devices that have the same memory, as sub-devices may.
  virtual std::uintptr_t memory_id() { return static_cast<std::uintptr_t>(ordinal()); }
  virtual int sub_device_count() { return 0; }
  /// It is of the same family, and does not outlive this device.
  virtual std::unique_ptr<Backend> open_sub_device(int /*index*/) { return nullptr; }

  /// Device memory.
  virtual MemoryProvider& memory() = 0;
  /// Null where the device lacks the kind.
  virtual MemoryProvider* memory_of(MemoryKind kind) {
    return kind == MemoryKind::kDevice ? &memory() : nullptr;
  }
  virtual Capabilities capabilities(Reach reach) { return {.access = reach == Reach::kDevice}; }
  /// Whether a touch of the host's may move a whole allocation of shared memory, and lose what
  /// pending work writes to any other part.
  virtual bool moves_shared_memory_whole() { return false; }
  virtual Contents contents_of(MemoryKind kind) {
    if (commands() == nullptr) return Contents::kOutOfReach;
    if (kind == MemoryKind::kDevice) return Contents::kOnDevice;
    return is_host(kind) ? Contents::kPinned : Contents::kManaged;
  }

  /// For device memory. Null where the device cannot map.
  virtual PageProvider* pages() = 0;
  /// Whether a heap is better made of mapped pages than of segments.
  virtual bool prefers_mapping() { return pages() != nullptr; }
  virtual QueueProvider& queues() = 0;
  /// Null where the backend has none.
  virtual CommandProvider* commands() { return nullptr; }
  /// Null where the driver cannot import.
  virtual ImportProvider* imports() { return nullptr; }
  /// Null where graphs are not supported.
  virtual CaptureProvider* captures() { return nullptr; }
  /// Null where memory cannot be shared with other processes.
  virtual SharingProvider* sharing() { return nullptr; }

  // `owner` is a device of the family with other memory.
  virtual bool can_access_peer(Backend& /*owner*/) { return false; }
  /// Whether this device's work reaches the owner's plain memory, present and future. Mapped memory
  /// goes by `PageProvider::set_access`. Calls alternate, starting with true.
  virtual void set_peer_access(Backend& /*owner*/, bool /*is_enabled*/) {}
};

/// What each backend's `probe()` finds, without opening a device.
struct Probe {
  int device_count = 0;
  /// The driver or memory source in use; with no devices, the reason.
  std::string detail;
};

}  // namespace streampool::engine
