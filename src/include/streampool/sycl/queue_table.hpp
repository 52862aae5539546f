// What is kept for each sycl::queue, and how a call finds it. Not for direct use.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <iterator>
#include <memory>
#include <mutex>
#include <set>
#include <sycl/ext/oneapi/owner_less.hpp>
#include <sycl/ext/oneapi/weak_object.hpp>
#include <sycl/sycl.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streampool/export.h"
#include "streampool/sycl/lanes.hpp"
#include "streampool/sycl/out_of_order.hpp"
#include "streampool/sycl/source.hpp"

namespace streampool::sycl_ext::detail {

/// It holds the queue, since a pool asks how far that has come long after a free.
class QueueState {
 public:
  explicit QueueState(const sycl::queue& queue)
      : queue_(queue),
        device_(Source::of_device(queue.get_context(), queue.get_device())),
        host_(Source::of_host(queue.get_context())) {}

  [[nodiscard]] const sycl::queue& queue() const { return queue_; }
  [[nodiscard]] Source& source(MemoryKind kind) const {
    return kind == MemoryKind::host ? host_.source : device_.source;
  }

  Lane& lane(MemoryKind kind) {
    Slot& slot = kind == MemoryKind::host ? host_ : device_;
    if (!slot.is_open.load(std::memory_order_acquire)) open(slot);
    return *slot.lane;
  }

  void note_use() {
    if (!is_used_.load(std::memory_order_relaxed)) is_used_.store(true, std::memory_order_relaxed);
  }
  /// Whether it has been used since the last call.
  bool take_use() { return is_used_.exchange(false); }

 private:
  struct Slot {
    explicit Slot(Source& its_source) : source(its_source) {}

    Source& source;
    std::atomic<bool> is_open{false};
    std::unique_ptr<Lane> lane;
  };

  [[gnu::noinline]] void open(Slot& slot) {
    const std::lock_guard lock(mutex_);
    if (slot.is_open) return;
    if (queue_.is_in_order()) {
      slot.lane = std::make_unique<InOrderLane>(slot.source, queue_);
    } else {
      slot.lane = std::make_unique<OutOfOrderLane>(slot.source, queue_);
    }
    slot.is_open = true;
  }

  const sycl::queue queue_;
  Slot device_;
  Slot host_;
  std::atomic<bool> is_used_{true};
  std::mutex mutex_;
};

/// Nothing tells when a program drops a queue, so new queues push out those that have gone quiet.
/// One that comes back gets a new state, which the pools take for another queue, and the table has
/// room for one more from then on.
class QueueTable {
 public:
  /// Good until this thread asks for another queue's.
  static QueueState& find(const sycl::queue& queue) {
    for (QueueState* const state : recent().states) {
      if (state != nullptr && state->queue() == queue) {
        state->note_use();
        return *state;
      }
    }
    return remember(queue);
  }

  /// For calls that put nothing in the queue, and so must not keep it alive.
  static Source& find_source(const sycl::queue& queue, MemoryKind kind) {
    for (const QueueState* const state : recent().states) {
      if (state != nullptr && state->queue() == queue) return state->source(kind);
    }
    const WeakQueue weak(queue);
    Owners& last = owners();
    if (last.queue.owner_before(weak) || weak.owner_before(last.queue)) look_up(queue, last);
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): no queue equals an empty one.
    return kind == MemoryKind::host ? *last.host : *last.device;
  }

  /// Other threads that have used it lately still hold it.
  static void forget(const sycl::queue& queue) {
    for (std::size_t place = 0; place < kRecentCount; ++place) {
      QueueState*& state = recent().states[place];
      if (state == nullptr || state->queue() != queue) continue;
      state = nullptr;
      owners().states[place].reset();
    }
    std::unique_lock lock(instance().mutex_);
    const auto known = instance().states_.extract(queue);
    lock.unlock();
  }

 private:
  static constexpr std::size_t kRecentCount = 4;
  static constexpr std::size_t kFirstCapacity = 8;

  using WeakQueue = sycl::ext::oneapi::weak_object<sycl::queue>;

  /// What a thread holds, and the last queue whose sources it has looked up.
  struct Owners {
    std::array<std::shared_ptr<QueueState>, kRecentCount> states;
    WeakQueue queue;
    Source* device = nullptr;
    Source* host = nullptr;
  };

  /// It has no destructor, so static objects can still free after the thread's own have gone.
  struct Recent {
    std::array<QueueState*, kRecentCount> states{};
    Owners* owners = nullptr;
    std::size_t next = 0;
  };

  struct ThreadExit {
    ~ThreadExit() { delete std::exchange(recent(), {}).owners; }
  };

  static Recent& recent() {
    static thread_local Recent queues;
    return queues;
  }

  // Never destroyed, since SYCL may have shut down by then. Visible, as Source's table is.
  STREAMPOOL_API static QueueTable& instance() {
    static auto* const table = new QueueTable;
    return *table;
  }

  static Owners& owners() {
    if (recent().owners == nullptr) {
      static thread_local const ThreadExit at_exit;
      recent().owners = new Owners;
    }
    return *recent().owners;
  }

  [[gnu::noinline]] static QueueState& remember(const sycl::queue& queue) {
    std::shared_ptr<QueueState> state = instance().find_or_add(queue);
    const std::size_t place = recent().next++ % kRecentCount;
    owners().states[place].swap(state);
    return *(recent().states[place] = owners().states[place].get());
  }

  [[gnu::noinline]] static void look_up(const sycl::queue& queue, Owners& last) {
    last.queue.reset();
    last.device = &Source::of_device(queue.get_context(), queue.get_device());
    last.host = &Source::of_host(queue.get_context());
    last.queue = queue;
  }

  std::shared_ptr<QueueState> find_or_add(const sycl::queue& queue) {
    std::vector<std::shared_ptr<QueueState>> quiet;  // Dropped after the lock: that calls SYCL.
    const std::lock_guard lock(mutex_);
    if (const auto known = states_.find(queue); known != states_.end()) {
      known->second->note_use();
      return known->second;
    }
    capacity_ += pushed_out_.erase(WeakQueue(queue));
    if (states_.size() >= std::max(capacity_, next_sweep_at_)) quiet = take_quiet();
    return states_.emplace(queue, std::make_shared<QueueState>(queue)).first->second;
  }

  std::vector<std::shared_ptr<QueueState>> take_quiet() {
    std::vector<std::shared_ptr<QueueState>> quiet;
    for (auto entry = states_.begin(); entry != states_.end();) {
      if (entry->second->take_use()) {
        ++entry;
      } else {
        pushed_out_.emplace(entry->first);
        quiet.push_back(std::move(entry->second));
        entry = states_.erase(entry);
      }
    }
    for (auto weak = pushed_out_.begin(); weak != pushed_out_.end();) {
      weak = weak->expired() ? pushed_out_.erase(weak) : std::next(weak);
    }
    next_sweep_at_ = states_.size() * 3 / 2;
    return quiet;
  }

  std::mutex mutex_;
  std::unordered_map<sycl::queue, std::shared_ptr<QueueState>> states_;
  std::set<WeakQueue, sycl::ext::oneapi::owner_less<sycl::queue>> pushed_out_;
  std::size_t capacity_ = kFirstCapacity;
  std::size_t next_sweep_at_ = 0;
};

}  // namespace streampool::sycl_ext::detail
