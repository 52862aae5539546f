// What a backend owes the engine: plain memory, mapped memory (optional), and queues with events.
// Any call may come from any thread, and reports an error by throwing Failure.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "pool/units.hpp"

namespace streampool::engine {

/// Base of the interfaces below, which are used by reference and never copied.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

struct MemoryInfo {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

class MemoryProvider : public Interface {
 public:
  /// `size` is a multiple of 2 MiB. The result is aligned to at least kMinAlignment, and is empty
  /// when memory has run out.
  virtual std::optional<Address> allocate(std::size_t size) = 0;
  /// No queue uses the memory any more.
  virtual void deallocate(Extent memory) = 0;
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
  virtual std::size_t recommended_granularity() = 0;

  /// Empty when refused. `hint` is a wish for the address, or 0.
  virtual std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) = 0;
  /// One whole reservation, with nothing mapped in it.
  virtual void unreserve(Extent reservation) = 0;

  /// Empty when memory has run out.
  virtual std::optional<PageHandle> create(std::size_t size) = 0;
  /// The page is mapped nowhere.
  virtual void destroy(PageHandle page) = 0;

  /// Whether `map` takes less than a whole page.
  virtual bool maps_parts() = 0;
  /// Into addresses that any device of the backend has reserved. A page may be mapped at several at
  /// once. A new mapping has no access. False, with nothing changed, when the driver has no memory
  /// for its tables.
  virtual bool map(Extent where, PageHandle page, std::size_t offset) = 0;
  /// One or more whole, adjacent mappings.
  virtual void unmap(Extent mappings) = 0;
  /// Sets this device's access to whole, adjacent mappings, which another device of the same
  /// backend may have made. False as for `map`.
  virtual bool set_access(Extent mappings, Access access) = 0;
  virtual Access access(Address address) = 0;
};

enum class QueueHandle : std::uintptr_t {};
enum class EventHandle : std::uintptr_t { kNone };

/// In-order queues, and events that mark a point in one.
class QueueProvider : public Interface {
 public:
  virtual QueueHandle create_queue() = 0;
  /// Work that is still pending runs to its end, and the queue's events stay valid.
  virtual void destroy_queue(QueueHandle queue) = 0;
  virtual void synchronize(QueueHandle queue) = 0;
  /// Runs `task` on a host thread in queue order. Work submitted later waits for it.
  virtual void submit(QueueHandle queue, std::function<void()> task) = 0;

  /// One value for all the spellings of a queue. Makes no driver call.
  virtual QueueHandle canonical(QueueHandle queue) { return queue; }
  /// Whether the handle means another queue in every thread. Makes no driver call.
  virtual bool is_per_thread(QueueHandle /*queue*/) { return false; }
  /// Throws unless the handle can stand for a queue of this device.
  virtual void check_queue(QueueHandle queue) = 0;
  /// A number that no other queue of the process ever has, unlike a handle's value. Empty while
  /// the queue is capturing a graph.
  virtual std::optional<std::uint64_t> identify(QueueHandle queue) = 0;

  /// Marks the end of the work that `queue` holds now. On success `spare`, unless it is kNone, is
  /// used up: it may come back as the result. Waits already made on it keep their meaning.
  virtual EventHandle record(QueueHandle queue, EventHandle spare) = 0;
  /// Like `record`, for the work of every queue of the device, destroyed ones included.
  virtual EventHandle record_all(EventHandle spare) = 0;
  /// Waits already made on the event keep their meaning.
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual bool is_finished(EventHandle event) = 0;
  /// Later work of `queue` waits for the event. The host does not.
  virtual void wait(QueueHandle queue, EventHandle event) = 0;
  /// Lets the device get on for about `duration`, while the host waits for events by polling.
  virtual void pause(std::chrono::nanoseconds duration) = 0;
  /// The clock by which such a wait ends.
  virtual std::chrono::nanoseconds now() {
    return std::chrono::steady_clock::now().time_since_epoch();
  }
};

/// One device.
class Backend : public Interface {
 public:
  virtual std::string name() = 0;
  /// The driver's context, or null where there is no such thing.
  virtual void* native_context() = 0;
  virtual int ordinal() = 0;

  virtual MemoryProvider& memory() = 0;
  /// Null where the device cannot map.
  virtual PageProvider* pages() = 0;
  /// Whether a heap is better made of mapped pages than of plain slabs.
  virtual bool prefers_mapping() = 0;
  virtual QueueProvider& queues() = 0;
};

/// What each backend's `probe()` finds, without opening a device.
struct Probe {
  int device_count = 0;
  /// The driver or memory source in use; with no devices, the reason.
  std::string detail;
};

}  // namespace streampool::engine
