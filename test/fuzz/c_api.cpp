// Sequences of C calls on the simulated devices, beside a model of what they must give. Handles may
// be null, and pointers stale or interior. No released handle is used, since that is undefined.
#include <array>
#include <bit>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "test/fuzz/c_calls.hpp"
#include "test/fuzz/live_memory.hpp"
#include "test/fuzz/script.hpp"

namespace streampool::fuzz {
namespace {

using engine::Address;
using engine::Extent;

constexpr int kKindCount = 5;
constexpr std::size_t kSlots = 4;

/// Knobs come from a list, so that no input names a file or starts a thread.
constexpr auto kGoodKnobs = std::to_array<std::string_view>({
    "",
    "limit=8M",
    "limit=64M",
    "mapping=off",
    "mapping=single",
    "pooling=false",
    "zero_init=on",
    "initial_size=4M",
    "max_idle=4M",
    "release_threshold=0",
    "max_pending=0",
    "max_pending=none",
    "max_wait=0",
    "max_poolable_size=1M",
    "capacity=0",
    "capacity=2",
    "slab_size=16M",
    "min_bucket_size=64K",
    "read_only=on",
});
constexpr std::string_view kBadKnob = "limit=1,5G";

bool is_kind(streampool_memory_kind_t kind) { return kind >= 0 && kind < kKindCount; }

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

/// A handle of one of the four devices.
template <typename Handle>
struct OnDevice : Handle {
  streampool_device_t* device = nullptr;
};

using Queue = OnDevice<OWNED(queue)>;

struct Pool : OnDevice<OWNED(pool)> {
  /// No two pools have the same one, and the default pools have 0.
  int number = 0;
  /// The pool counts graph memory's own blocks in place of those that the program has.
  bool has_graph_memory = false;
  streampool_pool_stats_t last_stats{};
};

struct Block {
  std::size_t size = 0;
  int pool = 0;
  streampool_device_t* device = nullptr;
  std::vector<Extent> physical;
};

class Program {
 public:
  explicit Program(std::string_view text) : script_(text) {
    devices_[0].reset(
        MAKE(streampool_device_t, kSuccess, device_create, STREAMPOOL_BACKEND_SIM, 0));
    devices_[1].reset(
        MAKE(streampool_device_t, kSuccess, device_create, STREAMPOOL_BACKEND_SIM, 1));
    devices_[2].reset(first_part_of(devices_[1].get()));  // A tile, with memory of its own.
    devices_[3].reset(first_part_of(devices_[2].get()));  // A slice, which shares it.
    CALL(kSuccess, set_log_callback, on_log, this);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { streampool_set_log_callback(nullptr, nullptr); }

  void run() {
    while (!script_.has_ended()) {
      seen_statuses = 0;
      if (step(script_.letter())) check_pools((seen_statuses & ~(kBadArgument | kBadPointer)) == 0);
    }
    give_all_back();
  }

 private:
  /// False for a letter that stands for no step. Each step takes its arguments in the order read.
  bool step(char letter) {
    static const std::map<char, void (Program::*)()> steps{
        {'Q', &Program::create_queue},
        {'P', &Program::create_pool},
        {'B', &Program::create_budget},
        {'L', &Program::lend_memory},
        {'O', &Program::create_out_of_order_queue},
        {'G', &Program::create_graph_memory},
        {'X', &Program::release_handle},
        {'a', &Program::allocate},
        {'A', &Program::allocate_sync},
        {'d', &Program::allocate_by_default},
        {'o', &Program::allocate_out_of_order},
        {'g', &Program::allocate_graph_memory},
        {'f', &Program::free},
        {'F', &Program::free_sync},
        {'z', &Program::free_out_of_order},
        {'u', &Program::use},
        {'k', &Program::keep_busy},
        {'e', &Program::record_event},
        {'w', &Program::wait},
        {'s', &Program::synchronize_queue},
        {'S', &Program::synchronize_event},
        {'t', &Program::trim},
        {'l', &Program::set_limit},
        {'h', &Program::set_handler},
        {'p', &Program::toggle_peer_access},
        {'n', &Program::tag},
        {'i', &Program::look_up},
        {'I', &Program::inspect},
        {'V', &Program::create_buffer},
        {'v', &Program::resize_buffer},
        {'M', &Program::map},
    };
    const auto found = steps.find(letter);
    if (found != steps.end()) (this->*found->second)();
    return found != steps.end();
  }

  static streampool_device_t* first_part_of(streampool_device_t* device) {
    streampool_device_t* part = nullptr;
    std::size_t count = 0;
    CALL(kSuccess, device_sub_devices, device, &part, 1, &count);
    return part;
  }

  static void on_log(const char* message, void* program) {
    static_cast<Program*>(program)->log_ += message;
  }

  streampool_device_t* any_device() { return script_.among(devices_).get(); }
  streampool_memory_kind_t any_kind() { return script_.any<streampool_memory_kind_t>(kKindCount); }

  /// Across devices a call may be refused: that depends on the kind, and on peer access.
  static Statuses across(const streampool_device_t* one, const streampool_device_t* other) {
    return one == other ? 0 : kBadArgument;
  }

  // Handles.

  void create_queue() {
    Queue& queue = script_.among(queues_);
    queue.device = any_device();
    queue.reset(
        MAKE(streampool_queue_t, unless_null(kSuccess, queue.device), queue_create, queue.device));
  }

  void create_out_of_order_queue() {
    lanes_.device = any_device();
    lanes_.reset(MAKE(streampool_out_of_order_queue_t, unless_null(kSuccess, lanes_.device),
                      out_of_order_queue_create, lanes_.device));
  }

  void create_budget() {
    budget_.reset(MAKE(streampool_budget_t, kSuccess, budget_create, script_.size()));
  }

  /// Two of them.
  std::string any_knobs() {
    std::string knobs;
    for (int count = 0; count < 2; ++count) {
      const std::size_t index = script_.below(kGoodKnobs.size() + 1);
      knobs.append(index < kGoodKnobs.size() ? kGoodKnobs[index] : kBadKnob) += ';';
    }
    return knobs;
  }

  void adopt(Pool& pool, streampool_device_t* device, streampool_pool_t* handle) {
    pool.reset(handle);
    pool.device = device;
    pool.number = ++pool_count_;
    pool.has_graph_memory = false;
  }

  /// It shares the budget, if there is one.
  void create_pool() {
    Pool& pool = script_.among(pools_);
    streampool_device_t* const device = any_device();
    const streampool_memory_kind_t kind = any_kind();
    const std::string knobs = any_knobs();
    const bool is_good = is_kind(kind) && knobs.find(kBadKnob) == std::string::npos;
    const Statuses allowed = unless_null(is_good ? kSuccess : kBadArgument, device);
    adopt(pool, device,
          budget_.get() == nullptr
              ? MAKE(streampool_pool_t, allowed, pool_create, device, kind, knobs.c_str())
              : MAKE(streampool_pool_t, allowed | kNoMemory, pool_create_with_budget, device, kind,
                     budget_.get(), knobs.c_str()));
  }

  void lend_memory() {
    // The simulated device touches no bytes, so any addresses that nothing else has will do.
    constexpr std::size_t kMostLent = std::size_t{1} << 30;
    Pool& pool = script_.among(pools_);
    const Address start = (Address{1} << 56) + (2 * kMostLent * pool_count_) + script_.below(256);
    const std::size_t size = std::min(script_.size(), kMostLent);
    const std::string knobs = any_knobs();
    adopt(pool, devices_[0].get(),
          MAKE(streampool_pool_t, kSuccess | kBadArgument, pool_over, devices_[0].get(),
               STREAMPOOL_MEMORY_KIND_DEVICE, pointer(start), size, knobs.c_str()));
  }

  void create_graph_memory() {
    Pool& pool = script_.among(pools_);
    graph_memory_.reset(MAKE(streampool_graph_memory_t, unless_null(kSuccess, pool.get()),
                             graph_memory_create, pool.get()));
    graph_memory_.device = pool.device;
    graph_pool_ = pool.number;
    pool.has_graph_memory = true;
  }

  void release_handle() {
    switch (script_.letter()) {
      case 'Q':
        return script_.among(queues_).reset();
      case 'P':
        return script_.among(pools_).reset();
      case 'B':
        return budget_.reset();
      case 'O':
        return lanes_.reset();
      case 'G':
        return graph_memory_.reset();
      default:
        return script_.among(events_).reset();
    }
  }

  // Allocation.

  struct Request {
    std::size_t size;
    std::size_t alignment;

    [[nodiscard]] Statuses statuses() const {
      const bool is_aligned = std::has_single_bit(alignment) && alignment <= 2 * engine::kMiB;
      if (size > engine::kMaxRequest) return kNoMemory | (is_aligned ? 0 : kBadArgument);
      if (!is_aligned) return kBadArgument;
      return size == 0 ? kSuccess : kSuccess | kNoMemory;
    }
  };

  Request any_request() { return {script_.size(), script_.alignment()}; }

  void add_block(void* block, Request request, int pool, streampool_device_t* device) {
    const Extent extent{reinterpret_cast<Address>(block), request.size};
    if (block == nullptr) {
      require(request.size == 0 || (seen_statuses & ~kSuccess) != 0, "success gives a block");
      return;
    }
    require(request.size != 0 && extent.address % request.alignment == 0, "a block is as asked");
    require(
        blocks_.emplace(extent.address, Block{extent.size, pool, device, physical_parts(extent)})
            .second,
        "no address is handed out twice");
    addresses_.push_back(extent.address);
    check_no_overlap();
  }

  void allocate() {
    const Pool& pool = script_.among(pools_);
    const Queue& queue = script_.among(queues_);
    const Request request = any_request();
    const Statuses allowed = unless_null(request.statuses() | across(pool.device, queue.device),
                                         pool.get(), queue.get());
    add_block(MAKE(void, allowed, pool_allocate, pool.get(), request.size, queue.get(),
                   request.alignment),
              request, pool.number, pool.device);
  }

  void allocate_sync() {
    const Pool& pool = script_.among(pools_);
    const Request request = any_request();
    add_block(MAKE(void, unless_null(request.statuses(), pool.get()), pool_allocate_sync,
                   pool.get(), request.size, request.alignment),
              request, pool.number, pool.device);
  }

  void allocate_by_default() {
    const streampool_memory_kind_t kind = any_kind();
    const Queue& queue = script_.among(queues_);
    const Request request = any_request();
    const Statuses allowed =
        is_kind(kind) ? unless_null(request.statuses(), queue.get()) : kBadArgument;
    add_block(MAKE(void, allowed, allocate, request.size, kind, queue.get(), request.alignment),
              request, 0, queue.device);
  }

  void allocate_out_of_order() {
    const Pool& pool = script_.among(pools_);
    const Request request = any_request();
    auto& event = script_.among(events_);
    streampool_event_t* const after = event.get();
    const Statuses allowed = unless_null(request.statuses() | across(pool.device, lanes_.device),
                                         pool.get(), lanes_.get());
    void* block = nullptr;
    event.reset(MAKE(streampool_event_t, allowed, out_of_order_queue_allocate, lanes_.get(),
                     pool.get(), request.size, &after, after != nullptr ? 1 : 0, request.alignment,
                     &block));
    add_block(block, request, pool.number, pool.device);
  }

  void allocate_graph_memory() {
    const Queue& queue = script_.among(queues_);
    const Request request = any_request();
    const Statuses allowed =
        unless_null(request.statuses() | across(graph_memory_.device, queue.device),
                    graph_memory_.get(), queue.get());
    add_block(MAKE(void, allowed, graph_memory_allocate, graph_memory_.get(), request.size,
                   queue.get(), request.alignment),
              request, graph_pool_, graph_memory_.device);
  }

  // Blocks.

  /// Counted back from the latest block, live or not. The last choices are null and interior ones.
  Address any_address() {
    constexpr std::size_t kChoices = 40;
    const std::size_t choice = script_.below(kChoices);
    if (addresses_.empty() || choice == kChoices - 1) return 0;
    const Address address = addresses_.rbegin()[static_cast<int>(choice % addresses_.size())];
    return address + (choice == kChoices - 2 ? 1 : 0) + (choice == kChoices - 3 ? 256 : 0);
  }

  const Block* live_at(Address address) const {
    const auto found = blocks_.find(address);
    return found != blocks_.end() ? &found->second : nullptr;
  }

  /// For a call on a block. It names a queue unless `queue` is null, and likewise a pool.
  Statuses for_block(Address address, const Pool* pool, const Queue* queue) const {
    if (pool != nullptr && pool->get() == nullptr) return kBadArgument;
    if (queue != nullptr && queue->get() == nullptr) return kBadArgument;
    if (address == 0) return kSuccess;
    const Block* const block = live_at(address);
    if (block == nullptr || (pool != nullptr && block->pool != pool->number)) {
      return kBadPointer | (queue != nullptr ? kBadArgument : 0);
    }
    return kSuccess | (queue != nullptr ? across(block->device, queue->device) : 0);
  }

  /// Null for the calls that find the pool by themselves.
  const Pool* any_pool_or_none() {
    const std::size_t index = script_.below(2 * kSlots);
    return index < kSlots ? &pools_[index] : nullptr;
  }

  /// The simulated device fails if the memory has been unmapped by the time that this runs.
  void enqueue_work(Address address, const Queue& queue) {
    const Block* const block = live_at(address);
    if (block == nullptr || queue.get() == nullptr) return;
    CALL(kSuccess | across(block->device, queue.device), queue_memset, queue.get(),
         pointer(address), 0, block->size);
  }

  void free() {
    const Address address = any_address();
    const Pool* const pool = any_pool_or_none();
    const Queue& queue = script_.among(queues_);
    const Statuses allowed = for_block(address, pool, &queue);
    if (allowed == kSuccess) enqueue_work(address, queue);
    if (pool != nullptr ? CALL(allowed, pool_deallocate, pool->get(), pointer(address), queue.get())
                        : CALL(allowed, deallocate, pointer(address), queue.get())) {
      blocks_.erase(address);
    }
  }

  void free_sync() {
    const Address address = any_address();
    const Pool* const pool = any_pool_or_none();
    const Statuses allowed = for_block(address, pool, nullptr);
    if (pool != nullptr ? CALL(allowed, pool_deallocate_sync, pool->get(), pointer(address))
                        : CALL(allowed, deallocate_sync, pointer(address))) {
      blocks_.erase(address);
    }
  }

  void free_out_of_order() {
    const Address address = any_address();
    auto& event = script_.among(events_);
    streampool_event_t* const after = event.get();
    const Statuses allowed =
        unless_null(for_block(address, nullptr, nullptr) | kBadArgument, lanes_.get());
    event.reset(MAKE(streampool_event_t, allowed, out_of_order_queue_deallocate, lanes_.get(),
                     pointer(address), &after, after != nullptr ? 1 : 0));
    if (event.get() != nullptr) blocks_.erase(address);
  }

  void use() {
    const Address address = any_address();
    const Pool* const pool = any_pool_or_none();
    const Queue& queue = script_.among(queues_);
    const Statuses allowed = for_block(address, pool, &queue);
    if (pool != nullptr ? CALL(allowed, pool_record_use, pool->get(), pointer(address), queue.get())
                        : CALL(allowed, record_use, pointer(address), queue.get())) {
      enqueue_work(address, queue);
    }
  }

  void tag() {
    const Address address = any_address();
    const Pool& pool = script_.among(pools_);
    const std::string tag = script_.line();
    const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7F; };
    const bool is_good = tag.size() <= 256 && std::ranges::none_of(tag, is_control);
    CALL(is_good ? for_block(address, &pool, nullptr) : kBadArgument, pool_set_tag, pool.get(),
         pointer(address), tag.c_str());
  }

  void look_up() {
    const Address start = any_address();
    const Address address = start + script_.size();
    streampool_pointer_info_t info{.struct_size = sizeof info};
    CALL(kSuccess, pointer_info, pointer(address), &info, nullptr, nullptr);
    const auto holds = [&](const auto& entry) { return address - entry.first < entry.second.size; };
    if (const auto block = std::ranges::find_if(blocks_, holds); block != blocks_.end()) {
      require(info.base == pointer(block->first) && info.size == block->second.size,
              "an address in a live block is found");
    } else {
      require(info.base == nullptr || buffer_.get() != nullptr || mapping_.get() != nullptr,
              "an address in no live block is not found");
    }
  }

  // Queues.

  void keep_busy() {
    streampool_queue_t* const queue = script_.among(queues_).get();
    const streampool_task_t count = [](void* tasks) { --*static_cast<int*>(tasks); };
    if (CALL(unless_null(kSuccess, queue), queue_submit, queue, count, &tasks_)) ++tasks_;
  }

  void record_event() {
    auto& event = script_.among(events_);
    streampool_queue_t* const queue = script_.among(queues_).get();
    event.reset(MAKE(streampool_event_t, unless_null(kSuccess, queue), queue_record, queue));
  }

  void wait() {
    streampool_queue_t* const queue = script_.among(queues_).get();
    streampool_event_t* const event = script_.among(events_).get();
    CALL(unless_null(kSuccess, queue, event), queue_wait, queue, event);
  }

  void synchronize_queue() {
    streampool_queue_t* const queue = script_.among(queues_).get();
    CALL(unless_null(kSuccess, queue), queue_synchronize, queue);
  }

  void synchronize_event() {
    streampool_event_t* const event = script_.among(events_).get();
    if (!CALL(unless_null(kSuccess, event), event_synchronize, event)) return;
    bool is_finished = false;
    CALL(kSuccess, event_is_finished, event, &is_finished);
    require(is_finished, "an event that was waited for is finished");
  }

  /// Queues that have been released too. The release of an import waits for the whole family.
  void finish_all_work() {
    static const char imported = 0;
    CALL(kSuccess, import_host_memory, devices_[0].get(), &imported, 1);
    CALL(kSuccess, release_host_import, devices_[0].get(), &imported);
    require(tasks_ == 0, "each task runs once");
  }

  void toggle_peer_access() {
    const std::size_t index = script_.below(peers_.size());
    set_peer_access(index, !peers_[index]);
  }

  void set_peer_access(std::size_t index, bool is_enabled) {
    if (std::exchange(peers_[index], is_enabled) == is_enabled) return;
    streampool_device_t* const device = devices_[index].get();
    streampool_device_t* const owner = devices_[(index + 1) % peers_.size()].get();
    if (is_enabled) {
      CALL(kSuccess, device_enable_peer_access, device, owner);
    } else {
      finish_all_work();
      CALL(kSuccess, device_disable_peer_access, device, owner);
    }
  }

  // Pools.

  static streampool_pool_stats_t stats_of(streampool_pool_t* pool) {
    streampool_pool_stats_t stats{.struct_size = sizeof stats};
    CALL(kSuccess, pool_stats, pool, &stats);
    return stats;
  }

  void trim() {
    const Pool& pool = script_.among(pools_);
    const std::size_t kept = script_.size();
    std::size_t released = 0;
    if (!CALL(unless_null(kSuccess, pool.get()), pool_trim_to, pool.get(), kept, &released)) return;
    require(stats_of(pool.get()).reserved_bytes + released == pool.last_stats.reserved_bytes,
            "a trim says what it gave back");
    check_still_mapped();
  }

  void set_limit() {
    const char which = script_.letter();
    streampool_pool_t* const pool = script_.among(pools_).get();
    const std::size_t bytes = script_.size();
    // A pool over the program's memory has no limit or threshold of its own.
    const Statuses allowed = unless_null(kSuccess | kUnsupported, pool);
    std::size_t now = bytes;
    if (which == 'B') {
      CALL(unless_null(kSuccess, budget_.get()), budget_set_limit, budget_.get(), bytes);
    } else if (which == 'p') {
      CALL(unless_null(kSuccess, pool), pool_set_max_pending, pool, bytes, true);
    } else if (which == 'r') {
      if (CALL(allowed, pool_set_release_threshold, pool, bytes)) {
        CALL(kSuccess, pool_release_threshold, pool, &now);
      }
    } else if (CALL(allowed, pool_set_limit, pool, bytes)) {
      CALL(kSuccess, pool_limit, pool, &now);
    }
    require(now == bytes, "a setting reads back");
  }

  /// It frees the lowest block of any pool.
  void set_handler() {
    streampool_pool_t* const pool = script_.among(pools_).get();
    const streampool_out_of_memory_handler_t handler = [](std::size_t /*size*/, void* blocks) {
      auto& live = *static_cast<decltype(blocks_)*>(blocks);
      return !live.empty() &&
             CALL(kSuccess, deallocate_sync, pointer(live.extract(live.begin()).key()));
    };
    CALL(unless_null(kSuccess, pool), pool_set_out_of_memory_handler, pool, handler, &blocks_);
  }

  void inspect() {
    const Pool& pool = script_.among(pools_);
    const std::size_t struct_size = 4 * script_.below(40);
    OWNED(snapshot) owned;
    owned.reset(MAKE(streampool_snapshot_t, unless_null(kSuccess, pool.get()), pool_snapshot,
                     pool.get(), STREAMPOOL_SNAPSHOT_DETAIL_BLOCKS));
    streampool_snapshot_t* const snapshot = owned.get();
    if (snapshot == nullptr) return;
    check_struct_size<streampool_pool_stats_t>(struct_size, [&](Statuses allowed, auto* stats) {
      return CALL(allowed, snapshot_stats, snapshot, stats);
    });
    streampool_free_text(MAKE(char, kSuccess, snapshot_to_json, snapshot));
    streampool_free_text(MAKE(char, kSuccess, snapshots_to_prometheus, &snapshot, 1));
    streampool_free_text(MAKE(char, kSuccess, snapshot_to_leak_list, snapshot));
    if (!pool.has_graph_memory) check_lists_live_blocks(snapshot, pool);
  }

  void check_lists_live_blocks(streampool_snapshot_t* snapshot, const Pool& pool) {
    streampool_snapshot_info_t info{.struct_size = sizeof info};
    CALL(kSuccess, snapshot_info, snapshot, &info);
    streampool_block_info_t listed{.struct_size = sizeof listed};
    std::size_t requested = 0;
    for (std::size_t index = 0; index < info.block_count; ++index) {
      CALL(kSuccess, snapshot_block, snapshot, index, &listed);
      if (listed.state != STREAMPOOL_BLOCK_STATE_LIVE) continue;
      const Block* const block = live_at(reinterpret_cast<Address>(listed.address));
      require(block != nullptr && block->size == listed.requested_size,
              "a snapshot's live blocks are the program's");
      requested += block->size;
    }
    require(requested == requested_of(pool), "a snapshot has all live blocks");
    CALL(kBadArgument, snapshot_block, snapshot, info.block_count, &listed);
  }

  // Virtual memory.

  void create_buffer() {
    streampool_queue_t* const queue = script_.among(queues_).get();
    buffer_.reset(MAKE(streampool_growable_buffer_t,
                       unless_null(kSuccess | kBadArgument | kNoMemory, queue),
                       growable_buffer_create, script_.size(), queue));
  }

  Extent buffer_extent() const {
    std::size_t size = 0;
    if (buffer_.get() == nullptr) return {};
    CALL(kSuccess, growable_buffer_size, buffer_.get(), &size);
    return {reinterpret_cast<Address>(MAKE(void, kSuccess, growable_buffer_data, buffer_.get())),
            size};
  }

  void resize_buffer() {
    const Extent before = buffer_extent();
    const std::size_t size = script_.size();
    if (!CALL(unless_null(kSuccess | kBadArgument | kNoMemory, buffer_.get()),
              growable_buffer_resize, buffer_.get(), size)) {
      return require(buffer_extent().size == before.size, "a failed resize changes nothing");
    }
    CALL(kSuccess, growable_buffer_shrink_to_fit, buffer_.get());
    const Extent after = buffer_extent();
    require(after.address == before.address && after.size == size, "a buffer grows in place");
    check_no_overlap();
  }

  /// The mapping alone keeps its range and its memory.
  void map() {
    constexpr Statuses kAny = kSuccess | kBadArgument | kUnsupported | kNoMemory;
    OWNED(address_range) range;
    OWNED(physical_memory) memory;
    streampool_device_t* device = any_device();
    range.reset(MAKE(streampool_address_range_t, kAny, address_range_create, device, script_.size(),
                     nullptr));
    device = any_device();
    memory.reset(
        MAKE(streampool_physical_memory_t, kAny, physical_memory_create, device, script_.size()));
    const std::array place{script_.size(), script_.size(), script_.size()};
    const auto mode = script_.any<streampool_access_mode_t>(3);
    mapping_.reset(MAKE(streampool_mapping_t, unless_null(kAny, range.get(), memory.get()),
                        mapping_create, range.get(), place[0], memory.get(), place[1], place[2],
                        mode));
    if (mapping_.get() == nullptr) return;
    streampool_access_mode_t given{};
    CALL(kSuccess, mapping_access, mapping_.get(), device, &given);
    require(given == mode, "a mapping has the access that was asked for");
  }

  // Checks.

  std::size_t requested_of(const Pool& pool) const {
    std::size_t bytes = 0;
    for (const auto& [address, block] : blocks_) {
      if (block.pool == pool.number) bytes += block.size;
    }
    return bytes;
  }

  void check_no_overlap() const {
    std::vector<Extent> addresses;
    std::vector<Extent> physical;
    if (const Extent buffer = buffer_extent(); buffer.size != 0) {
      addresses = {buffer};
      physical = physical_parts(buffer);
    }
    for (const auto& [address, block] : blocks_) {
      addresses.push_back({address, block.size});
      physical.insert(physical.end(), block.physical.begin(), block.physical.end());
    }
    check_disjoint(addresses, "no two live blocks share an address");
    check_disjoint(physical, "no two live blocks share a physical byte");
  }

  void check_still_mapped() const {
    for (const auto& [address, block] : blocks_) {
      require(std::ranges::equal(physical_parts({address, block.size}), block.physical, {},
                                 &Extent::address, &Extent::address),
              "a live block keeps its memory");
    }
  }

  void check_pools(bool was_bad_input) {
    require(log_.empty(), "nothing is logged", log_);
    for (Pool& pool : pools_) {
      if (pool.get() == nullptr) continue;
      const streampool_pool_stats_t now = stats_of(pool.get());
      const streampool_pool_stats_t before = std::exchange(pool.last_stats, now);
      require(pool.has_graph_memory || now.requested_bytes == requested_of(pool),
              "requested bytes are those of the live blocks");
      require(now.requested_bytes <= now.allocated_bytes &&
                  now.reserved_bytes == now.allocated_bytes + now.pending_bytes + now.cached_bytes,
              "the counts add up");
      std::size_t limit = 0;
      CALL(kSuccess, pool_limit, pool.get(), &limit);
      require(now.reserved_bytes <= std::max(limit, before.reserved_bytes),
              "a pool does not grow beyond its limit");
      require(!was_bad_input || (now.allocations == before.allocations &&
                                 now.allocated_bytes == before.allocated_bytes &&
                                 now.reserved_bytes == before.reserved_bytes),
              "bad input leaves a pool as it was");
    }
  }

  /// Devices and their default pools last, so the next input must find them empty.
  void give_all_back() {
    check_still_mapped();
    for (const auto& [address, block] : blocks_) CALL(kSuccess, deallocate_sync, pointer(address));
    blocks_.clear();
    mapping_.reset();
    buffer_.reset();
    graph_memory_.reset();
    for (Pool& pool : pools_) pool.reset();
    finish_all_work();
    for (std::size_t index = 0; index < peers_.size(); ++index) set_peer_access(index, false);
    check_nothing_is_left();
    require(log_.empty(), "nothing is logged", log_);
  }

  void check_nothing_is_left() {
    // Dropped pools go at a synchronize.
    for (std::size_t index = 0; index < kSlots; ++index) {
      streampool_device_t* const device = devices_[index].get();
      queues_[index].reset(MAKE(streampool_queue_t, kSuccess, queue_create, device));
      CALL(kSuccess, queue_synchronize, queues_[index].get());
    }
    constexpr std::size_t kMostDefaultPools = kSlots * kKindCount;
    std::array<streampool_pool_t*, kMostDefaultPools> left{};
    std::size_t count = 0;
    CALL(kSuccess, all_pools, left.data(), left.size(), &count);
    require(count <= left.size(), "dropped pools go");
    for (streampool_pool_t* const pool : std::span(left).first(count)) {
      pools_[0].reset(pool);
      CALL(kSuccess, pool_trim, pool, nullptr);
      require(stats_of(pool).reserved_bytes == 0, "an empty pool can give back everything");
    }
    for (std::size_t index = 0; index < kSlots; ++index) {
      streampool_memory_info_t info{.struct_size = sizeof info};
      CALL(kSuccess, device_memory_info, devices_[index].get(), &info);
      require(info.free_bytes == info.total_bytes, "the device gets all its memory back");
    }
  }

  Script script_;
  std::string log_;
  int tasks_ = 0;

  /// The last stays null.
  std::array<OWNED(device), kSlots + 1> devices_;
  /// Whether each of the first three devices has access to the next of them.
  std::array<bool, 3> peers_{};
  std::array<Queue, kSlots> queues_;
  OnDevice<OWNED(out_of_order_queue)> lanes_;
  std::array<OWNED(event), kSlots> events_;

  OWNED(budget) budget_;
  std::array<Pool, kSlots> pools_;
  int pool_count_ = 0;
  OnDevice<OWNED(graph_memory)> graph_memory_;
  int graph_pool_ = 0;
  std::map<Address, Block> blocks_;
  /// Of every block so far.
  std::vector<Address> addresses_;

  OWNED(growable_buffer) buffer_;
  OWNED(mapping) mapping_;
};

}  // namespace

void fuzz_c_api(std::string_view input) { Program(input).run(); }

}  // namespace streampool::fuzz
