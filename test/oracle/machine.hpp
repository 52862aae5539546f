// What a running program has: devices, pools, queues and blocks. Any thread may take any step.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "streampool/streampool.hpp"
#include "test/oracle/oracle.hpp"
#include "test/oracle/program.hpp"
#include "test/oracle/run.hpp"

namespace streampool::detail {
class DeviceFamily;
}

namespace streampool::oracle {

/// A place that steps share, or that one has to itself. A step that cannot have it is skipped.
template <typename Value>
class Slot {
  struct Leave {
    void operator()(Value* /*value*/) const { slot->users_ -= weight; }
    Slot* slot;
    int weight;
  };

 public:
  using Hold = std::unique_ptr<Value, Leave>;

  Hold share() { return enter(1, kAlone); }
  Hold take() { return enter(kAlone, 1); }

 private:
  static constexpr int kAlone = 1000;

  Hold enter(int weight, int bound) {
    Hold hold(&value_, {this, weight});
    if (users_.fetch_add(weight) >= bound) hold.reset();
    return hold;
  }

  std::atomic<int> users_{0};
  Value value_;
};

struct DeviceRecord {
  std::unique_ptr<sim::Device> simulated;
  Way way = Way::kUsual;
  std::optional<Device> handle;
  /// The spy, for the program's own driver calls.
  engine::Backend* driver = nullptr;
};

struct PoolRecord {
  std::optional<Pool> handle();

  std::size_t number = 0;
  std::size_t device = 0;
  MemoryKind kind = MemoryKind::device;
  Way way = Way::kUsual;
  std::string knobs;
  Extent external;
  std::size_t limit = no_limit;
  std::size_t overflow = 0;
  std::atomic<std::uint64_t> allocations{0};
  std::atomic<bool> has_met_capture{false};
  /// Then a framework's graph may have memory on which its own stream's earlier work is pending.
  std::atomic<bool> has_lacked_room_in_capture{false};
  std::size_t largest_reserved = 0;
  bool is_paused = false;
  /// Both hold after a pause that drops the contents, and only the first if that failed halfway.
  bool may_be_zeroed = false;
  bool must_be_zeroed = false;

  std::mutex mutex;
  std::optional<Pool> unless_dropped;
};

struct Lane {
  std::optional<Queue> queue;
  engine::QueueHandle native{};
  int device = 0;
  Way way = Way::kUsual;
  Framework framework = 0;
  bool is_capturing = false;
};

struct BlockRecord {
  /// One of the program's queues, as it was at some time.
  struct User {
    std::size_t lane = 0;
    Actor actor = Order::kHost;
  };

  PoolRecord* pool = nullptr;
  Extent extent;
  std::size_t alignment = 0;
  /// The one in whose capture it was allocated, or 0.
  GraphNumber graph = 0;
  /// The allocating queue's place, device and framework.
  std::size_t origin = 0;
  int device = 0;
  Framework framework = 0;
  bool has_undeclared_work = false;
  /// The allocating queue's work, which the program has to order before the free.
  engine::EventHandle written = engine::EventHandle::kNone;
  User writer;
  bool is_writer_promised = false;
  std::vector<User> declared;
  /// What it held at its pool's latest pause.
  Contents::Label contents = 0;
};

class Machine {
 public:
  enum class Outcome : std::uint8_t { kDone, kOutOfMemory, kFault };

  Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  void take(const Step& step);
  /// From now on nothing can be checked that needs the other threads to stand still.
  void spread();
  /// With no other thread left.
  void finish();

  Oracle& oracle() { return oracle_; }
  [[nodiscard]] Tally tally() const { return tally_; }

 private:
  struct Capturing {
    std::optional<Capture> announcement;
    GraphNumber graph = 0;
    /// The first began it.
    std::vector<std::size_t> lanes;
    std::vector<std::pair<GraphNumber, std::shared_ptr<sim::Graph>>> graphs;
  };

  /// One call of the library. It may fail only by a fault or for lack of memory.
  Outcome call(const std::function<void()>& library, const Intent& intent = {});
  Slot<Lane>::Hold share_lane(std::size_t index);
  Actor actor_of(const Lane& lane);
  engine::QueueProvider& driver_of(const Lane& lane);
  void count(std::uint64_t Tally::*what, std::uint64_t amount = 1);

  // machine.cpp
  void open_device(const Step& step);
  void open_pool(const Step& step);
  void drop_pool(PoolRecord& pool);
  void change_pool(const Step& step);
  void enable_peers();
  void close_all();

  // queue_steps.cpp
  void open_queue(const Step& step);
  void close_queue(Lane& lane);
  void wrap(Lane& lane, Way way);
  void use_event(const Step& step);
  void stall(const Step& step);
  void resume();
  void synchronize(const Step& step);
  void begin_capture(const Step& step);
  void join(const Step& step);
  void end_capture(const Step& step);
  void drop_graph(const Step& step);

  // block_steps.cpp
  void allocate(const Step& step);
  void note_allocation_in_capture(PoolRecord& pool, const Lane& lane, std::size_t size);
  void check_new_block(BlockRecord& block, const Lane* lane);
  void use(const Step& step);
  void free(const Step& step);
  bool declare(BlockRecord& block, const Lane& lane);
  void touch(const BlockRecord& block, const Lane& lane, bool is_declared = true);
  void use_undeclared(BlockRecord& block, const Lane& lane);
  bool await_undeclared_work(const BlockRecord& block);
  bool may_be_made_to_wait(const PoolRecord& pool, std::size_t size);
  bool may_lack_room(const PoolRecord& pool, std::size_t size);
  void touch_by_users(const BlockRecord& block);
  bool order_after_writer(BlockRecord& block, const Lane& lane, Way way);
  bool order_host_after_writer(const BlockRecord& block);

  // pause_steps.cpp
  void pause_pool(const Step& step);
  void resume_pool(PoolRecord& pool);
  void bring_home(PoolRecord& pool);
  void release_for_moving(PoolRecord& pool);
  void require_refusal(const std::function<void()>& library, std::string_view words);
  void allocate_while_paused(PoolRecord& pool, const Step& step, const Lane* lane);
  bool may_have_segments(const PoolRecord& pool);
  void for_each_block_of(const PoolRecord& pool, const std::function<void(BlockRecord&)>& visit);
  void check_contents(const PoolRecord& pool, bool has_moved);

  // audit.cpp
  void audit(PoolRecord& pool);
  void audit_out_of_memory(PoolRecord& pool, std::size_t size, std::size_t alignment);
  void audit_overflow(PoolRecord& pool, Address block, std::size_t size, std::size_t alignment);
  std::size_t room_for(const PoolRecord& pool, const std::vector<BlockRecord>& live);
  std::vector<BlockRecord> live_blocks();
  bool has_graph_memory(const PoolRecord& pool, const std::vector<BlockRecord>& live);

  Oracle oracle_;
  Tally tally_;
  std::atomic<std::uint64_t> operations_{0};
  std::atomic<Framework> framework_count_{0};
  bool is_spread_ = false;
  std::atomic<bool> are_peers_enabled_{false};
  /// Null while no queue is stalled.
  std::shared_ptr<bool> gate_;

  const std::shared_ptr<sim::Family> simulated_;
  std::shared_ptr<detail::DeviceFamily> family_;
  std::array<DeviceRecord, kDeviceCount> devices_;
  Budget budget_{no_limit};
  /// Only within `Oracle::consult`.
  std::list<PoolRecord> all_pools_;
  std::array<std::atomic<PoolRecord*>, kPoolCount> pools_{};
  std::array<Slot<Lane>, kQueueCount> lanes_;
  std::array<Slot<std::optional<Event>>, kEventCount> events_;
  std::array<Slot<BlockRecord>, kBlockCount> blocks_;
  Slot<Capturing> capturing_;
};

inline bool is_pinned(MemoryKind kind) {
  return kind == MemoryKind::host || kind == MemoryKind::write_combined;
}

}  // namespace streampool::oracle
