// That each C function reaches the right C++ one. arguments_test.py has the bad arguments.
#include <gmock/gmock.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "streampool/streampool.h"
#include "streampool/streampool.hpp"
#include "test/c_api/handles.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;

constexpr auto kDevice = STREAMPOOL_MEMORY_KIND_DEVICE;
constexpr std::size_t kAlignment = STREAMPOOL_DEFAULT_ALIGNMENT;
static_assert(kAlignment == default_alignment && STREAMPOOL_NO_LIMIT == no_limit);

template <typename Struct, typename... Parameters, typename... Arguments>
Struct filled(streampool_status_t (*function)(Parameters...), Arguments... arguments) {
  Struct result{.struct_size = sizeof result};
  must(function(arguments..., &result));
  return result;
}

std::string take(char* text) {
  std::string copy = text;
  streampool_free_text(text);
  return copy;
}

class CApi : public OnBackend, public Handles {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    gpu = own(streampool_device_create, backend(), 0);
    queue = own(streampool_queue_create, gpu);
    pool = own(streampool_pool_create, gpu, kDevice, "limit=64M");
  }

  static streampool_backend_t backend() { return static_cast<streampool_backend_t>(GetParam()); }

  [[nodiscard]] void* allocate(std::size_t size) const {
    return get(streampool_pool_allocate, pool, size, queue, kAlignment);
  }
  [[nodiscard]] streampool_pool_stats_t stats() const {
    return filled<streampool_pool_stats_t>(streampool_pool_stats, pool);
  }
  [[nodiscard]] std::string read(const void* memory, std::size_t size) const {
    std::string bytes(size, '?');
    must(streampool_queue_copy(queue, bytes.data(), memory, size));
    must(streampool_queue_synchronize(queue));
    return bytes;
  }
  bool is_own(streampool_device_t* other) const { return get(streampool_device_equal, other, gpu); }

  streampool_device_t* gpu = nullptr;
  streampool_queue_t* queue = nullptr;
  streampool_pool_t* pool = nullptr;
};

TEST_P(CApi, ADeviceAnswersAsTheCppOneDoes) {
  EXPECT_EQ(get(streampool_device_backend, gpu), backend());
  EXPECT_EQ(get(streampool_backend_to_string, backend()), to_string(GetParam()));
  EXPECT_STREQ(get(streampool_memory_kind_to_string, STREAMPOOL_MEMORY_KIND_SHARED), "shared");
  EXPECT_EQ(get(streampool_device_ordinal, gpu), 0);
  EXPECT_EQ(take(get(streampool_device_name, gpu)), device().name());
  EXPECT_EQ(get(streampool_device_native, gpu), device().native());
  EXPECT_EQ(get(streampool_device_native_device, gpu), nullptr);
  EXPECT_EQ(get(streampool_device_sub_devices, gpu, nullptr, 0), device().sub_devices().size());
  EXPECT_TRUE(get(streampool_device_supports, gpu, STREAMPOOL_MEMORY_KIND_HOST));
  const auto memory = filled<streampool_memory_info_t>(streampool_device_memory_info, gpu);
  EXPECT_EQ(memory.total_bytes, device().memory_info().total_bytes);
  EXPECT_THAT(memory.free_bytes, testing::AllOf(testing::Gt(0U), testing::Le(memory.total_bytes)));
  for (int scope = 0; scope <= STREAMPOOL_MEMORY_SCOPE_SYSTEM; ++scope) {
    const auto got = filled<streampool_memory_capabilities_t>(
        streampool_device_capabilities, gpu, static_cast<streampool_memory_scope_t>(scope));
    const MemoryCapabilities wanted = device().capabilities(static_cast<MemoryScope>(scope));
    EXPECT_EQ(std::tie(got.access, got.atomic, got.concurrent, got.concurrent_atomic),
              std::tie(wanted.access, wanted.atomic, wanted.concurrent, wanted.concurrent_atomic));
  }
  int count = 0;
  char* detail = nullptr;
  must(streampool_backend_info(backend(), &count, &detail));
  EXPECT_EQ(count, backend_info(GetParam()).device_count);
  EXPECT_EQ(take(detail), backend_info(GetParam()).detail);
}

TEST_P(CApi, AQueueRunsCommandsAndTasksInOrder) {
  auto* const block = static_cast<char*>(allocate(8));
  must(streampool_queue_fill(queue, block, "ab", 2, 8));
  must(streampool_queue_memset(queue, block + 2, 'x', 3));
  auto* const filled_event = own(streampool_queue_record, queue);
  auto* const other = own(streampool_queue_create, gpu);
  must(streampool_queue_wait(other, filled_event));
  bool has_run = false;
  must(streampool_queue_submit(
      other, [](void* flag) { *static_cast<bool*>(flag) = true; }, &has_run));
  must(streampool_event_synchronize(own(streampool_queue_record, other)));
  EXPECT_TRUE(has_run);
  EXPECT_TRUE(get(streampool_event_is_finished, filled_event));
  EXPECT_EQ(read(block, 8), "abxxxbab");

  void* seen = nullptr;
  must(streampool_queue_submit_native(
      queue, [](void* native, void* place) { *static_cast<void**>(place) = native; }, &seen));
  EXPECT_EQ(seen, get(streampool_queue_native, queue));
  EXPECT_TRUE(get(streampool_queue_equal, own(streampool_queue_wrap, gpu, seen), queue));
  EXPECT_FALSE(get(streampool_queue_equal, other, queue));
  EXPECT_TRUE(is_own(own(streampool_queue_device, queue)));
  EXPECT_TRUE(is_own(own(streampool_event_device, filled_event)));
  must(streampool_pool_deallocate(pool, block, queue));
}

TEST_P(CApi, NativeContextsAndEventsAreWrappedWhereThereAreAny) {
  streampool_device_t* none = gpu;
  if (GetParam() != Backend::cuda) {
    EXPECT_EQ(streampool_device_wrap(backend(), this, nullptr, &none),
              STREAMPOOL_ERROR_UNSUPPORTED);
    EXPECT_EQ(none, nullptr);
    return;
  }
  EXPECT_TRUE(is_own(own(streampool_device_wrap, backend(), device().native(), nullptr)));
  void* const native = get(streampool_event_native, own(streampool_queue_record, queue));
  EXPECT_EQ(get(streampool_event_native, own(streampool_event_wrap, gpu, native)), native);
}

TEST_P(CApi, SharedMemoryTakesHintsAndHostMemoryIsImported) {
  void* const block =
      get(streampool_allocate, kMebibyte, STREAMPOOL_MEMORY_KIND_SHARED, queue, kAlignment);
  EXPECT_EQ(pointer_info(block)->pool, device().default_pool(MemoryKind::shared));
  must(streampool_queue_advise(queue, block, kMebibyte, STREAMPOOL_ADVICE_READ_MOSTLY, true));
  must(streampool_queue_prefetch(queue, block, kMebibyte, STREAMPOOL_LOCATION_HOST));
  must(streampool_record_use(block, own(streampool_queue_create, gpu)));
  must(streampool_deallocate(block, queue));
  EXPECT_FALSE(pointer_info(block));

  const std::vector<char> memory(kMebibyte);
  must(streampool_import_host_memory(gpu, memory.data(), memory.size()));
  must(streampool_release_host_import(gpu, memory.data()));
  EXPECT_EQ(streampool_release_host_import(gpu, memory.data()), STREAMPOOL_ERROR_INVALID_POINTER);
}

TEST_P(CApi, APoolKeepsItsSettingsAndTrims) {
  EXPECT_EQ(get(streampool_pool_limit, pool), 64 * kMebibyte);
  must(streampool_pool_set_limit(pool, 32 * kMebibyte));
  for (const bool is_given : {true, false}) {
    must(streampool_pool_set_max_pending(pool, kMebibyte, is_given));
    std::size_t max_pending = 1;
    EXPECT_EQ(get(streampool_pool_max_pending, pool, &max_pending), is_given);
    EXPECT_EQ(max_pending, is_given ? kMebibyte : 0);
  }
  must(streampool_pool_set_release_threshold(pool, 24 * kMebibyte));
  EXPECT_EQ(get(streampool_pool_limit, pool), 32 * kMebibyte);
  EXPECT_EQ(get(streampool_pool_release_threshold, pool), 24 * kMebibyte);
  EXPECT_EQ(get(streampool_pool_kind, pool), kDevice);
  EXPECT_FALSE(get(streampool_pool_is_read_only, pool));
  EXPECT_TRUE(is_own(own(streampool_pool_device, pool)));

  void* const block = get(streampool_pool_allocate_sync, pool, 8 * kMebibyte, 4096);
  must(streampool_pool_deallocate_sync(pool, block));
  const std::size_t reserved = stats().reserved_bytes;
  EXPECT_EQ(get(streampool_pool_trim_to, pool, reserved), 0U);
  EXPECT_EQ(get(streampool_pool_trim, pool), reserved);
  EXPECT_EQ(stats().peak_reserved_bytes, reserved);
  must(streampool_pool_reset_peaks(pool));
  EXPECT_EQ(stats().peak_reserved_bytes, 0U);
}

TEST_P(CApi, ABudgetCapsItsPoolsAndTheHandlerGetsAnotherTry) {
  auto* const budget = own(streampool_budget_create, kMebibyte);
  must(streampool_budget_set_limit(budget, 16 * kMebibyte));
  EXPECT_EQ(get(streampool_budget_limit, budget), 16 * kMebibyte);
  pool = own(streampool_pool_create_with_budget, gpu, kDevice, budget, nullptr);
  void* held = allocate(12 * kMebibyte);
  EXPECT_EQ(get(streampool_budget_reserved_bytes, budget), stats().reserved_bytes);

  const auto give_up_block = [](std::size_t size, void* block) {
    return size == 10 * kMebibyte && streampool_deallocate_sync(block) == STREAMPOOL_SUCCESS;
  };
  must(streampool_pool_set_out_of_memory_handler(pool, give_up_block, held));
  held = allocate(10 * kMebibyte);
  must(streampool_pool_set_out_of_memory_handler(pool, nullptr, nullptr));
  void* block = this;
  EXPECT_EQ(streampool_pool_allocate(pool, 10 * kMebibyte, queue, kAlignment, &block),
            STREAMPOOL_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(block, nullptr);
  EXPECT_THAT(streampool_last_error(), HasSubstr("raise the budget"));

  must(streampool_pool_set_out_of_memory_handler(
      pool, [](std::size_t, void*) -> bool { throw 1; }, nullptr));
  EXPECT_EQ(streampool_pool_allocate(pool, 10 * kMebibyte, queue, kAlignment, &block),
            STREAMPOOL_ERROR_UNKNOWN);
  must(streampool_pool_deallocate(pool, held, queue));
  EXPECT_EQ(streampool_pool_deallocate(pool, held, queue), STREAMPOOL_ERROR_INVALID_POINTER);
}

TEST_P(CApi, AnAddressLeadsToItsBlockDeviceAndPool) {
  void* const outer = get(streampool_pool_allocate_sync, pool, kMebibyte, kAlignment);
  auto* const inner = own(streampool_pool_over, gpu, kDevice, outer, kMebibyte, nullptr);
  auto* const block =
      static_cast<char*>(get(streampool_pool_allocate_sync, inner, 100, kAlignment));
  streampool_pointer_info_t info{.struct_size = sizeof info};
  streampool_device_t* its_device = nullptr;
  streampool_pool_t* its_pool = nullptr;
  must(streampool_pointer_info(block + 99, &info, &its_device, &its_pool));
  EXPECT_EQ(info.base, block);
  EXPECT_EQ(info.size, 100U);
  EXPECT_TRUE(is_own(keep(its_device)));
  EXPECT_TRUE(get(streampool_pool_equal, keep(its_pool), inner));

  must(streampool_pointer_info(&info, &info, &its_device, &its_pool));
  EXPECT_TRUE(info.base == nullptr && its_device == nullptr && its_pool == nullptr);
  must(streampool_deallocate_sync(block));
}

TEST_P(CApi, AllPoolsFillsNoMoreThanItsRoom) {
  auto* const shared = own(streampool_device_default_pool, gpu, kDevice);
  void* const block = get(streampool_pool_allocate, shared, 1, queue, kAlignment);
  EXPECT_EQ(pointer_info(block)->pool, device().default_pool());
  must(streampool_deallocate(block, queue));

  std::array<streampool_pool_t*, 2> pools{};
  EXPECT_EQ(get(streampool_all_pools, pools.data(), 1), all_pools().size());
  EXPECT_EQ(get(streampool_pool_limit, keep(pools[0])), all_pools()[0].limit());
  EXPECT_EQ(pools[1], nullptr);
}

template <typename Struct>
Counts counts_of(const Struct& stats) {
  return {stats.requested_bytes, stats.allocated_bytes, stats.pending_bytes, stats.cached_bytes,
          stats.reserved_bytes,  stats.allocations,     stats.hits,          stats.waits,
          stats.stitches,        stats.driver_calls};
}

TEST_P(CApi, ASnapshotHasAllThatTheCppOneHas) {
  // Two holes, which CUDA joins by stitching.
  const std::array blocks{allocate(16 * kMebibyte), allocate(16 * kMebibyte),
                          allocate(16 * kMebibyte), allocate(8 * kMebibyte), allocate(100)};
  must(streampool_pool_deallocate(pool, blocks[0], queue));
  must(streampool_pool_deallocate(pool, blocks[2], queue));
  void* const stitched = allocate(28 * kMebibyte);
  must(streampool_pool_set_tag(pool, stitched, "weights"));
  must(streampool_pool_record_use(pool, stitched, own(streampool_queue_create, gpu)));

  const Snapshot wanted = pointer_info(stitched)->pool->snapshot();
  auto* const snapshot = own(streampool_pool_snapshot, pool, STREAMPOOL_SNAPSHOT_DETAIL_BLOCKS);
  const auto info = filled<streampool_snapshot_info_t>(streampool_snapshot_info, snapshot);
  EXPECT_EQ(std::tuple(info.pool, info.backend, info.device, info.kind),
            std::tuple(wanted.pool, backend(), 0, kDevice));
  const auto total = filled<streampool_pool_stats_t>(streampool_snapshot_stats, snapshot);
  EXPECT_EQ((PoolStats{counts_of(total), total.peak_allocated_bytes, total.peak_reserved_bytes}),
            wanted.stats);

  // The same text means the same fields.
  Snapshot rebuilt = wanted;
  rebuilt.buckets.clear();
  rebuilt.queues.clear();
  rebuilt.blocks.clear();
  for (std::size_t index = 0; index < info.bucket_count; ++index) {
    const auto one = filled<streampool_bucket_stats_t>(streampool_snapshot_bucket, snapshot, index);
    rebuilt.buckets.push_back({counts_of(one), one.size});
  }
  for (std::size_t index = 0; index < info.queue_count; ++index) {
    const auto one = filled<streampool_queue_stats_t>(streampool_snapshot_queue, snapshot, index);
    rebuilt.queues.push_back({counts_of(one), one.id,
                              one.has_native ? std::optional(one.native) : std::nullopt,
                              one.peak_allocated_bytes});
  }
  for (std::size_t index = 0; index < info.block_count; ++index) {
    const auto one = filled<streampool_block_info_t>(streampool_snapshot_block, snapshot, index);
    rebuilt.blocks.push_back({one.address, one.size, one.requested_size,
                              static_cast<BlockState>(one.state),
                              one.has_queue ? std::optional(one.queue) : std::nullopt, one.tag});
    for (std::size_t piece = 0; piece < one.piece_count; ++piece) {
      auto& [address, size] = rebuilt.blocks.back().pieces.emplace_back();
      must(streampool_snapshot_piece(snapshot, index, piece, &address, &size));
    }
  }
  EXPECT_THAT(to_json(wanted), HasSubstr("weights"));
  EXPECT_EQ(wanted.stats.stitches, GetParam() == Backend::cuda ? 1U : 0U);
  EXPECT_EQ(to_json(rebuilt), to_json(wanted));
  EXPECT_EQ(take(get(streampool_snapshot_to_json, snapshot)), to_json(wanted));
  EXPECT_EQ(take(get(streampool_snapshot_to_leak_list, snapshot)), to_leak_list(wanted));
  EXPECT_EQ(take(get(streampool_snapshots_to_prometheus, &snapshot, 1)), to_prometheus({wanted}));

  streampool_block_info_t beyond{.struct_size = sizeof beyond};
  EXPECT_EQ(streampool_snapshot_block(snapshot, info.block_count, &beyond),
            STREAMPOOL_ERROR_INVALID_ARGUMENT);
  for (void* block : {blocks[1], blocks[3], blocks[4], stitched}) {
    must(streampool_pool_deallocate(pool, block, queue));
  }
}

TEST_P(CApi, AnOlderStructGetsOnlyItsOwnFields) {
  void* const block = allocate(100);
  constexpr std::size_t kOlderSize = offsetof(streampool_pool_stats_t, allocated_bytes);
  streampool_pool_stats_t older{.struct_size = kOlderSize, .allocated_bytes = 7};
  must(streampool_pool_stats(pool, &older));
  EXPECT_EQ(older.struct_size, kOlderSize);
  EXPECT_EQ(older.requested_bytes, 100U);
  EXPECT_EQ(older.allocated_bytes, 7U);
  must(streampool_pool_deallocate(pool, block, queue));
}

TEST_P(CApi, AnOutOfOrderQueueFollowsItsEvents) {
  auto* const unordered = own(streampool_out_of_order_queue_create, gpu);
  EXPECT_TRUE(is_own(own(streampool_out_of_order_queue_device, unordered)));
  void* block = nullptr;
  auto* const ready = own(streampool_out_of_order_queue_allocate, unordered, pool, 4, nullptr, 0,
                          kAlignment, &block);
  const auto write = [](streampool_queue_t* lane, void* to) {
    return streampool_queue_memset(lane, to, 'o', 4);
  };
  auto* const written =
      own(streampool_out_of_order_queue_enqueue, unordered, &ready, 1, write, block);
  must(streampool_queue_wait(queue, written));
  EXPECT_EQ(read(block, 4), "oooo");
  auto* const freed = own(streampool_out_of_order_queue_deallocate, unordered, block, &written, 1);
  must(streampool_out_of_order_queue_synchronize(unordered));
  EXPECT_TRUE(get(streampool_event_is_finished, freed));
  EXPECT_EQ(stats().allocated_bytes, 0U);

  streampool_event_t* none = nullptr;
  EXPECT_EQ(streampool_out_of_order_queue_enqueue(unordered, nullptr, 0, write, nullptr, &none),
            STREAMPOOL_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(streampool_last_error(), testing::StartsWith("streampool_queue_memset: "));
}

TEST_P(CApi, TwoMappingsShowOneMemory) {
  const auto info = filled<streampool_virtual_memory_info_t>(streampool_virtual_memory_info, gpu);
  const VirtualMemoryInfo wanted = virtual_memory_info(device());
  EXPECT_EQ(std::tie(info.supported, info.maps_parts, info.minimum_granularity,
                     info.recommended_granularity),
            std::tie(wanted.supported, wanted.maps_parts, wanted.minimum_granularity,
                     wanted.recommended_granularity));
  const std::size_t page = info.minimum_granularity;
  auto* const range = own(streampool_address_range_create, gpu, 2 * page, nullptr);
  auto* const memory = own(streampool_physical_memory_create, gpu, page);
  EXPECT_EQ(get(streampool_address_range_size, range), 2 * page);
  EXPECT_EQ(get(streampool_physical_memory_size, memory), page);
  EXPECT_TRUE(is_own(own(streampool_address_range_device, range)));
  EXPECT_TRUE(is_own(own(streampool_physical_memory_device, memory)));

  auto* const first =
      own(streampool_mapping_create, range, 0, memory, 0, page, STREAMPOOL_ACCESS_MODE_READ_WRITE);
  auto* const second =
      own(streampool_mapping_create, range, page, memory, 0, page, STREAMPOOL_ACCESS_MODE_NONE);
  must(streampool_mapping_set_access(second, STREAMPOOL_ACCESS_MODE_READ, gpu));
  EXPECT_EQ(get(streampool_mapping_access, second, gpu), STREAMPOOL_ACCESS_MODE_READ);
  auto* const start = static_cast<char*>(get(streampool_address_range_data, range));
  EXPECT_EQ(get(streampool_mapping_data, second), start + page);
  EXPECT_EQ(get(streampool_mapping_size, first), page);

  must(streampool_mapping_record_use(first, queue));
  must(streampool_queue_memset(queue, start, 'm', 3));
  must(streampool_mapping_unmap(first));
  EXPECT_EQ(get(streampool_mapping_size, first), 0U);
  EXPECT_EQ(read(start + page, 3), "mmm");
}

TEST_P(CApi, AGrowableBufferKeepsItsAddressAndBytes) {
  auto* const buffer = own(streampool_growable_buffer_create, kGibibyte, queue);
  EXPECT_EQ(get(streampool_growable_buffer_max_size, buffer), kGibibyte);
  must(streampool_growable_buffer_resize(buffer, 2));
  void* const data = get(streampool_growable_buffer_data, buffer);
  must(streampool_queue_memset(queue, data, 'g', 2));
  must(streampool_growable_buffer_record_use(buffer, own(streampool_queue_create, gpu)));
  must(streampool_growable_buffer_resize(buffer, 70 * kMebibyte));
  must(streampool_growable_buffer_resize(buffer, 2));
  EXPECT_GE(get(streampool_growable_buffer_capacity, buffer), 70 * kMebibyte);
  must(streampool_growable_buffer_shrink_to_fit(buffer));
  EXPECT_LE(get(streampool_growable_buffer_capacity, buffer), 32 * kMebibyte);
  EXPECT_EQ(get(streampool_growable_buffer_size, buffer), 2U);
  EXPECT_EQ(read(data, 2), "gg");
}

TEST_P(CApi, GraphMemoryListsAndRestoresItsBlocks) {
  using Block = streampool_graph_memory_block_t;
  auto* const memory = own(streampool_graph_memory_create, pool);
  EXPECT_TRUE(get(streampool_pool_equal, own(streampool_graph_memory_pool, memory), pool));
  EXPECT_FALSE(
      get(streampool_graph_memory_equal, own(streampool_graph_memory_create, pool), memory));
  void* const first = get(streampool_graph_memory_allocate, memory, 1000, queue, kAlignment);
  void* const second = get(streampool_graph_memory_allocate, memory, 2000, queue, 4096);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(second) % 4096, 0U);
  ASSERT_LT(first, second);

  Block part{.struct_size = sizeof part};
  EXPECT_EQ(get(streampool_graph_memory_parts, memory, &part, 1), 1U);
  EXPECT_EQ(part.size, stats().allocated_bytes);
  EXPECT_EQ(part.size, get(streampool_graph_memory_reserved_bytes, memory));

  std::array<Block, 2> saved{{{.struct_size = sizeof(Block)}}};
  EXPECT_EQ(get(streampool_graph_memory_live_blocks, memory, saved.data(), 1), 2U);
  EXPECT_EQ(saved[1].address, nullptr);
  EXPECT_EQ(get(streampool_graph_memory_live_blocks, memory, saved.data(), 2), 2U);
  EXPECT_EQ(std::tie(saved[0].address, saved[0].size), std::tuple(first, 1000U));
  EXPECT_EQ(std::tie(saved[1].address, saved[1].size), std::tuple(second, 2000U));

  // As a program would see them whose struct ends before `size`.
  constexpr std::size_t kOlderSize = offsetof(Block, size);
  std::array<std::uintptr_t, 6> older{kOlderSize};
  get(streampool_graph_memory_live_blocks, memory, reinterpret_cast<Block*>(older.data()), 2);
  EXPECT_THAT(older,
              testing::ElementsAre(kOlderSize, reinterpret_cast<std::uintptr_t>(first), kOlderSize,
                                   reinterpret_cast<std::uintptr_t>(second), 0, 0));

  must(streampool_graph_memory_restore(memory, nullptr, 0));
  EXPECT_EQ(get(streampool_graph_memory_live_blocks, memory, nullptr, 0), 0U);
  must(streampool_graph_memory_restore(memory, saved.data(), saved.size()));
  for (void* block : {first, second}) must(streampool_pool_deallocate(pool, block, queue));
}

INSTANTIATE_TEST_SUITE_P(, CApi, backends_with_bytes(), OnBackend::name);

class CHandles : public testing::Test, public Handles {};

TEST_F(CHandles, PeerAccessGoesFromTheDeviceToTheOwner) {
  auto* const device = own(streampool_device_create, STREAMPOOL_BACKEND_SIM, 0);
  auto* const owner = own(streampool_device_create, STREAMPOOL_BACKEND_SIM, 1);
  EXPECT_TRUE(get(streampool_device_can_access_peer, device, owner));
  must(streampool_device_enable_peer_access(device, owner));
  EXPECT_EQ(streampool_device_disable_peer_access(owner, device),
            STREAMPOOL_ERROR_INVALID_ARGUMENT);
  EXPECT_NO_THROW(Device(Backend::sim, 0).disable_peer_access(Device(Backend::sim, 1)));
}

TEST_F(CHandles, ACustomDeviceLastsUntilTheLastRelease) {
  bool is_released = false;
  const streampool_backend_ops_t ops{
      .version = STREAMPOOL_BACKEND_VERSION,
      .kinds = STREAMPOOL_OFFERS_DEVICE,
      .name = "empty",
      .release = [](void* flag) { *static_cast<bool*>(flag) = true; },
      .allocate = [](void*, int, std::size_t, void**) { return "it has none"; },
      .deallocate = [](void*, int, void*, std::size_t) { return "it has none"; },
      .memory_info = [](void*, int, std::size_t* free, std::size_t* total) -> const char* {
        *free = *total = kGibibyte;
        return nullptr;
      }};
  auto* const device = get(streampool_device_custom, &ops, &is_released);
  EXPECT_EQ(get(streampool_device_backend, device), STREAMPOOL_BACKEND_CUSTOM);
  auto* const pool = get(streampool_pool_create, device, kDevice, nullptr);
  void* block = nullptr;
  EXPECT_EQ(streampool_pool_allocate_sync(pool, 1, kAlignment, &block), STREAMPOOL_ERROR_DRIVER);
  EXPECT_THAT(streampool_last_error(), HasSubstr("it has none"));

  must(streampool_device_release(device));
  must(streampool_pool_retain(pool));
  must(streampool_pool_release(pool));
  EXPECT_FALSE(is_released);
  must(streampool_pool_release(pool));
  EXPECT_TRUE(is_released);
}

TEST(TheLastError, IsTheThreadsOwnAndOutlastsASuccess) {
  EXPECT_EQ(streampool_queue_synchronize(nullptr), STREAMPOOL_ERROR_INVALID_ARGUMENT);
  std::thread([] {
    EXPECT_STREQ(streampool_last_error(), "");
    EXPECT_EQ(streampool_event_synchronize(nullptr), STREAMPOOL_ERROR_INVALID_ARGUMENT);
  }).join();
  must(streampool_set_log_callback(nullptr, nullptr));
  EXPECT_STREQ(streampool_last_error(), "streampool_queue_synchronize: the queue is null");
}

TEST(TheLogCallback, HearsWhatTheLastErrorSaysOfAPluggableCall) {
  std::string heard;
  must(streampool_set_log_callback(
      [](const char* message, void* text) { *static_cast<std::string*>(text) += message; },
      &heard));
  EXPECT_EQ(streampool_cuda_alloc(1, -1, nullptr), nullptr);
  must(streampool_set_log_callback(nullptr, nullptr));
  EXPECT_THAT(heard, testing::StartsWith("streampool_cuda_alloc: "));
  EXPECT_EQ(heard, streampool_last_error());
}

}  // namespace
}  // namespace streampool::test
