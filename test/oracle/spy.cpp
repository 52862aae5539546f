#include "test/oracle/spy.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "pool/base/failure.hpp"

namespace streampool::oracle {
namespace {

using engine::Access;
using engine::EventHandle;
using engine::MemoryKind;
using engine::PageHandle;
using engine::QueueHandle;

/// No call of the library needs so many, unless it would never return.
constexpr std::size_t kMaxDriverCalls = 2'000'000;

class Tap {
 public:
  Tap(sim::Device& watched, Oracle& told) : device(watched), oracle(told) {}

  /// One driver call, and what the oracle makes of it, with no other in between.
  template <typename Call>
  auto pass(Call call) {
    begin_call();
    if constexpr (std::is_void_v<std::invoke_result_t<Call>>) {
      oracle.consult(call);
    } else {
      std::invoke_result_t<Call> result{};
      oracle.consult([&] { result = call(); });
      return result;
    }
  }
  /// The same for a call whose empty result says that memory has run out.
  template <typename Call>
  auto pass_or_refuse(Call call) {
    return Faults::of_this_thread().strikes(Faults::Target::kDriverMemory)
               ? std::invoke_result_t<Call>{}
               : pass(call);
  }

  Address create_page(std::size_t size) {
    const Intent& intent = Intent::of_this_thread();
    if (oracle.bytes.bytes_of(intent.pool) + size > intent.limit) {
      oracle.report("the pool has grown past its limit");
    }
    return oracle.bytes.create(size, intent.pool);
  }
  Actor actor(QueueHandle queue) { return oracle.order.actor(ordinal, queue); }

  sim::Device& device;
  Oracle& oracle;
  const int ordinal = device.ordinal();

 private:
  void begin_call() {
    Faults& faults = Faults::of_this_thread();
    if (!faults.is_in_library) return;
    const std::size_t calls = ++Intent::of_this_thread().driver_calls;
    if (calls > kMaxDriverCalls) std::abort();
    if (oracle.is_yielding && calls % 5 == 2) std::this_thread::yield();
    if (!faults.strikes(Faults::Target::kDriverCall) && !oracle.is_device_lost) return;
    const Running running = Running::oracle();
    throw engine::Failure(engine::Failure::Cause::kDriver, std::string(kInjected));
  }
};

class SpyMemory final : public engine::MemoryProvider {
 public:
  SpyMemory(Tap& tap, MemoryKind kind) : tap_(tap), memory_(*tap.device.memory_of(kind)) {}

  std::optional<Address> allocate(std::size_t size) override {
    return tap_.pass_or_refuse([&] {
      const std::optional<Address> start = memory_.allocate(size);
      if (!start) return start;
      Bytes& bytes = tap_.oracle.bytes;
      const Address page = Intent::of_this_thread().is_pausing
                               ? bytes.create(size, Bytes::kHostCopies)
                               : tap_.create_page(size);
      bytes.map({*start, size}, page, Bytes::kEveryDevice);
      return start;
    });
  }
  void deallocate(Extent memory) override {
    tap_.pass([&] {
      memory_.deallocate(memory);
      const Address page = tap_.oracle.bytes.page_at(memory.address);
      tap_.oracle.bytes.unmap(memory);
      tap_.oracle.bytes.destroy(page);
      if (blocks_to_deallocate()) tap_.oracle.order.finish_device(tap_.ordinal);
    });
  }
  bool blocks_to_deallocate() override { return memory_.blocks_to_deallocate(); }
  engine::MemoryInfo info() override {
    return tap_.pass([&] { return memory_.info(); });
  }

 private:
  Tap& tap_;
  engine::MemoryProvider& memory_;
};

class SpyPages final : public engine::PageProvider {
 public:
  explicit SpyPages(Tap& tap) : tap_(tap) {}

  std::size_t granularity() override { return pages_.granularity(); }
  std::size_t recommended_granularity() override { return pages_.recommended_granularity(); }
  bool maps_parts() override { return pages_.maps_parts(); }
  bool maps_twice() override { return pages_.maps_twice(); }
  Access access(Address address) override {
    return tap_.pass([&] { return pages_.access(address); });
  }

  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override {
    return tap_.pass_or_refuse([&] {
      const std::optional<Address> start = pages_.reserve(size, alignment, hint);
      if (start) ++oracle_.reservation_count;
      return start;
    });
  }
  void unreserve(Extent reservation) override {
    tap_.pass([&] {
      pages_.unreserve(reservation);
      --oracle_.reservation_count;
    });
  }
  std::optional<PageHandle> create(std::size_t size) override {
    return tap_.pass_or_refuse([&] {
      const std::optional<PageHandle> page = pages_.create(size);
      if (page) oracle_.pages[*page] = tap_.create_page(size);
      return page;
    });
  }
  bool has_host_pages() override { return true; }
  std::optional<PageHandle> create_on_host(std::size_t size) override {
    return tap_.pass_or_refuse([&] {
      const std::optional<PageHandle> page = pages_.create_on_host(size);
      if (!page) return page;
      const Intent& intent = Intent::of_this_thread();
      const std::size_t pool = intent.pool + Bytes::kOverflow;
      if (!intent.is_pausing && oracle_.bytes.bytes_of(pool) + size > intent.overflow) {
        oracle_.report("the pool has grown past its overflow");
      }
      oracle_.pages[*page] = oracle_.bytes.create(size, pool);
      return page;
    });
  }
  void destroy(PageHandle page) override {
    tap_.pass([&] {
      pages_.destroy(page);
      oracle_.bytes.destroy(oracle_.pages.extract(page).mapped());
    });
  }
  bool map(Extent where, PageHandle page, std::size_t offset) override {
    return tap_.pass_or_refuse([&] {
      const bool is_mapped = pages_.map(where, page, offset);
      if (is_mapped) oracle_.bytes.map(where, oracle_.pages.at(page), 0);
      return is_mapped;
    });
  }
  void unmap(Extent mappings) override {
    tap_.pass([&] {
      pages_.unmap(mappings);
      oracle_.bytes.unmap(mappings, Intent::of_this_thread().is_pausing);
    });
  }
  bool set_access(Extent mappings, Access access) override {
    return tap_.pass_or_refuse([&] {
      const bool is_set = pages_.set_access(mappings, access);
      if (is_set) oracle_.bytes.set_access(mappings, tap_.ordinal, access == Access::kReadWrite);
      return is_set;
    });
  }

 private:
  Tap& tap_;
  Oracle& oracle_ = tap_.oracle;
  sim::Memory& pages_ = tap_.device.memory();
};

class SpyQueues final : public engine::QueueProvider {
 public:
  explicit SpyQueues(Tap& tap) : tap_(tap) {}

  QueueHandle create_queue() override {
    return tap_.pass([&] {
      const QueueHandle queue = queues_.create_queue();
      order_.add_queue(tap_.ordinal, queue);
      return queue;
    });
  }
  void destroy_queue(QueueHandle queue) override {
    // Like a driver, it lets go of the queue even as it reports a fault.
    tap_.oracle.consult([&] {
      queues_.destroy_queue(queue);
      order_.remove_queue(queue);
    });
    tap_.pass([] {});
  }
  void synchronize(QueueHandle queue) override {
    tap_.pass([&] {
      queues_.synchronize(queue);
      order_.finish_actor(tap_.actor(queue));
    });
  }
  void submit(QueueHandle queue, std::function<void()> task) override {
    tap_.pass([&] { queues_.submit(queue, std::move(task)); });
  }
  bool is_per_thread(QueueHandle queue) override { return queues_.is_per_thread(queue); }
  void check_queue(QueueHandle queue) override {
    tap_.pass([&] { queues_.check_queue(queue); });
  }
  std::optional<std::uint64_t> identify(QueueHandle queue) override {
    return tap_.pass([&] { return queues_.identify(queue); });
  }

  EventHandle record(QueueHandle queue, EventHandle spare) override {
    return tap_.pass([&] {
      const EventHandle event = queues_.record(queue, spare);
      const Intent& intent = Intent::of_this_thread();
      order_.record(tap_.actor(queue), event, intent.is_freeing || intent.allocator == queue);
      return event;
    });
  }
  EventHandle record_all(EventHandle spare) override {
    return tap_.pass([&] {
      const EventHandle event = queues_.record_all(spare);
      order_.record_all(tap_.ordinal, event);
      return event;
    });
  }
  bool blocks_to_record_all() override { return queues_.blocks_to_record_all(); }
  void destroy_event(EventHandle event) noexcept override {
    tap_.oracle.consult([&] {
      queues_.destroy_event(event);
      order_.remove_event(event);
    });
  }
  bool is_finished(EventHandle event) override {
    return tap_.pass([&] {
      const bool is_finished = queues_.is_finished(event);
      if (is_finished) order_.finish_event(event);
      return is_finished;
    });
  }
  void await(EventHandle event) override {
    tap_.pass([&] {
      queues_.await(event);
      order_.finish_event(event);
    });
  }
  void wait(QueueHandle queue, EventHandle event) override {
    tap_.pass([&] {
      queues_.wait(queue, event);
      order_.wait(tap_.ordinal, queue, event);
      const Intent& intent = Intent::of_this_thread();
      if (intent.allocator != queue) return;
      if (!intent.may_wait) throw Finding("the pool made a queue wait, though it must not");
      if (!order_.is_offered(event) && !tap_.oracle.has_seen_fault) {
        throw Finding("the pool made a queue wait for work that came after the last free");
      }
    });
  }
  void pause(std::chrono::nanoseconds duration) override {
    tap_.oracle.consult([&] { queues_.pause(duration); });
  }
  std::chrono::nanoseconds now() override { return queues_.now(); }

 private:
  Tap& tap_;
  Order& order_ = tap_.oracle.order;
  sim::Queues& queues_ = tap_.device.queues();
};

/// The pool's only commands clear a block that it is about to hand out, or serve a pause.
class SpyCommands final : public engine::CommandProvider {
 public:
  explicit SpyCommands(Tap& tap) : tap_(tap) {}

  std::size_t largest_fill_pattern() override {
    return tap_.device.commands()->largest_fill_pattern();
  }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> /*pattern*/) override {
    tap_.pass([&] {
      tap_.device.queues().submit(queue, [] {});
      const Intent& intent = Intent::of_this_thread();
      if (intent.is_pausing) {
        touch_idle(memory, queue);
        return tap_.oracle.contents.zero(memory);
      }
      tap_.oracle.bytes.require_available(memory, tap_.actor(queue), intent.framework);
      tap_.oracle.bytes.touch(memory, tap_.actor(queue));
    });
  }
  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override {
    if (!Intent::of_this_thread().is_pausing) return refuse();
    tap_.pass([&] {
      tap_.device.queues().submit(queue, [] {});
      touch_idle({from, size}, queue);
      touch_idle({to, size}, queue);
      tap_.oracle.contents.copy(to, {from, size});
    });
  }
  void prefetch(QueueHandle /*queue*/, Extent /*memory*/, engine::Place /*to*/) override {
    refuse();
  }
  void advise(QueueHandle /*queue*/, Extent /*memory*/, engine::Advice /*advice*/,
              bool /*holds*/) override {
    refuse();
  }

 private:
  void touch_idle(Extent memory, QueueHandle queue) {
    tap_.oracle.bytes.require_idle(memory, tap_.actor(queue));
    tap_.oracle.bytes.touch(memory, tap_.actor(queue));
  }
  void refuse() { tap_.oracle.report("the pool gave a queue work that nobody asked for"); }

  Tap& tap_;
};

class SpyCaptures final : public engine::CaptureProvider {
 public:
  explicit SpyCaptures(Tap& tap) : tap_(tap) {}

  std::optional<engine::CapturePoint> point_of(QueueHandle queue) override {
    return tap_.pass([&] { return captures_.point_of(queue); });
  }
  std::vector<engine::GraphNode> predecessors(engine::GraphNode node) override {
    return tap_.pass([&] { return captures_.predecessors(node); });
  }
  void on_drop(QueueHandle queue, std::function<void()> task) override {
    tap_.pass([&] { captures_.on_drop(queue, std::move(task)); });
  }

 private:
  Tap& tap_;
  sim::Captures& captures_ = *tap_.device.captures();
};

class Spy final : public engine::Backend {
 public:
  Spy(sim::Device& device, Oracle& oracle) : tap_(device, oracle) {}

  std::string name() override { return tap_.device.name(); }
  int ordinal() override { return tap_.ordinal; }
  const void* family() override { return tap_.device.family(); }
  std::uintptr_t memory_id() override { return tap_.device.memory_id(); }
  engine::Capabilities capabilities(engine::Reach reach) override {
    return tap_.device.capabilities(reach);
  }
  engine::Contents contents_of(MemoryKind kind) override { return tap_.device.contents_of(kind); }

  engine::MemoryProvider& memory() override { return *memory_of(MemoryKind::kDevice); }
  engine::MemoryProvider* memory_of(MemoryKind kind) override {
    return &memories_.at(static_cast<std::size_t>(kind));
  }
  engine::PageProvider* pages() override {
    return tap_.device.pages() != nullptr ? &pages_ : nullptr;
  }
  bool prefers_mapping() override { return true; }
  engine::QueueProvider& queues() override { return queues_; }
  engine::CommandProvider* commands() override { return &commands_; }
  engine::CaptureProvider* captures() override { return &captures_; }

  bool can_access_peer(engine::Backend& owner) override {
    return tap_.device.can_access_peer(behind(owner));
  }
  void set_peer_access(engine::Backend& owner, bool is_enabled) override {
    // A driver that fails to take access away leaves the pool as safe as before.
    const auto set = [&] { tap_.device.set_peer_access(behind(owner), is_enabled); };
    is_enabled ? tap_.pass(set) : tap_.oracle.consult(set);
  }

 private:
  static sim::Device& behind(engine::Backend& spy) { return dynamic_cast<Spy&>(spy).tap_.device; }

  Tap tap_;
  std::array<SpyMemory, 5> memories_{{{tap_, MemoryKind::kDevice},
                                      {tap_, MemoryKind::kHost},
                                      {tap_, MemoryKind::kWriteCombined},
                                      {tap_, MemoryKind::kShared},
                                      {tap_, MemoryKind::kReadOnlyShared}}};
  SpyPages pages_{tap_};
  SpyQueues queues_{tap_};
  SpyCommands commands_{tap_};
  SpyCaptures captures_{tap_};
};

}  // namespace

std::unique_ptr<engine::Backend> spy_on(sim::Device& device, Oracle& oracle) {
  return std::make_unique<Spy>(device, oracle);
}

}  // namespace streampool::oracle
