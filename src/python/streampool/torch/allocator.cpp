// PyTorch's CUDAAllocator on the devices' default pools. install() compiles it against the PyTorch
// in use, since that class changes with each release.
#include <pthread.h>
#include <torch/headeronly/version.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host_allocator.hpp"
#include "segments.hpp"
#include "streampool/sharing.hpp"
#include "tensors.hpp"

namespace streampool::pytorch {
namespace {

using c10::DeviceIndex;
using c10::MempoolId_t;

/// Starts the handles of shared tensors. PyTorch's own allocator refuses it as a later version.
constexpr std::string_view kHandlePrefix = "\x7fstreampool";

struct Checkpoint final : caching::AllocatorState {
  MempoolId_t pool;
  std::vector<std::pair<void*, Block>> blocks;
};

class Allocator final : public caching::CUDAAllocator {
 public:
  Allocator(caching::CUDAAllocator& native, bool is_mapped)
      : state_(native, is_mapped), native_(native) {}

  static inline Allocator* installed = nullptr;

  State& state() { return state_; }

  std::string name() override { return "streampool"; }
  void init(int device_count) override {
    state_.native.init(device_count);
    state_.device_count = device_count;
  }
  bool initialized() override { return state_.device_count != 0; }
  void enable(bool value) override { native_.enable(value); }
  [[nodiscard]] bool isEnabled() const override { return native_.isEnabled(); }

  // Blocks

  c10::DataPtr allocate(std::size_t size) override {
    if (!state_.native.is_caching()) return native_.allocate(size);
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(current_device());
    return own(allocate_on(size, stream), stream.device_index());
  }
  void* raw_alloc(std::size_t size) override {
    if (!state_.native.is_caching()) return native_.raw_alloc(size);
    return allocate_on(size, c10::cuda::getCurrentCUDAStream(current_device()));
  }
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) override {
    if (!state_.native.is_caching()) return native_.raw_alloc_with_stream(size, stream);
    const DeviceIndex device = current_device();
    if (void* const address = tensors_.try_allocate_plain(size, device, stream)) return address;
    const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
    return tensors_.allocate(size, stream == current.stream()
                                       ? current
                                       : c10::cuda::getStreamFromExternal(stream, device));
  }
  void raw_delete(void* address) override {
    if (is_forked_child) return;
    if (!state_.native.is_caching() && !find_block(address)) return native_.raw_delete(address);
    tensors_.deallocate(address);
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &delete_block; }
  using caching::CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& block, c10::cuda::CUDAStream stream) override {
    // Others, such as tensors from another process, are not this allocator's to free.
    if (block.get() != nullptr && block.get_deleter() == raw_deleter()) {
      tensors_.record_use(block.get(), stream);
    }
  }
  void* getBaseAllocation(void* address, std::size_t* size) override {
    const Block block = block_at(address);
    if (block.is_native) return native_.getBaseAllocation(address, size);
    if (size != nullptr) *size = rounded(block.requested);
    return address;
  }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    native_.copy_data(to, from, size);
  }

  // The cache and its limit

  void emptyCache(MempoolId_t pool) override {
    if (is_forked_child) return;
    for (int device = 0; device < state_.device_count; ++device) {
      const auto index = static_cast<DeviceIndex>(device);
      // A MemPool names itself as it is dropped.
      state_.empty_cache(index, pool == kNoPool ? &PoolSet::all : &PoolSet::released);
    }
    state_.empty_native_cache(pool);
  }
  double getMemoryFraction(DeviceIndex device) override {
    const Gpu& gpu = open(device);
    return std::min(1.0, static_cast<double>(gpu.pool().limit()) / gpu.total_bytes());
  }
  void setMemoryFraction(double fraction, DeviceIndex device) override {
    TORCH_CHECK(fraction >= 0 && fraction <= 1, "the memory fraction, ", fraction,
                ", is not from 0 to 1");
    open(device).set_memory_fraction(fraction);
  }
  void cacheInfo(DeviceIndex device, std::size_t* largest_block) override {
    const Gpu& gpu = open(device);
    const std::size_t free_bytes = gpu.device().memory_info().free_bytes;
    const std::lock_guard lock(state_.mutex);
    const PoolSet& pools = gpu.pools();
    const std::size_t ceiling = std::min(gpu.pool().limit(), pools.reserved_bytes() + free_bytes);
    *largest_block = std::max(*largest_block, ceiling - std::min(ceiling, pools.allocated_bytes()));
  }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex) override {
    return {};
  }

  // Statistics and history

  caching::DeviceStats getDeviceStats(DeviceIndex device) override {
    // Of PyTorch's own figures, those of its segments stay. The ledger has its tensors too.
    caching::DeviceStats stats = native_.getDeviceStats(device);
    const std::lock_guard lock(state_.mutex);
    state_.ledger.usage(device).copy_to(stats);
    stats.max_split_size = -1;
    if (Gpu* const gpu = state_.open_gpu(device)) {
#if TORCH_VERSION_MINOR >= 13
      gpu->figures().look_at_private_pools(gpu->reserved_by_private_pools());
#endif
      gpu->figures().add_to(stats);
    }
    return stats;
  }
  void resetAccumulatedStats(DeviceIndex device) override {
    native_.resetAccumulatedStats(device);
    const std::lock_guard lock(state_.mutex);
    state_.ledger.usage(device).reset_accumulated();
    if (Gpu* const gpu = state_.open_gpu(device)) gpu->figures().reset_accumulated();
  }
  void resetPeakStats(DeviceIndex device) override {
    native_.resetPeakStats(device);
    const std::lock_guard lock(state_.mutex);
    state_.ledger.usage(device).reset_peaks();
    if (Gpu* const gpu = state_.open_gpu(device)) gpu->figures().reset_peaks();
  }
  caching::SnapshotInfo snapshot(MempoolId_t pool, bool include_traces) override {
    caching::SnapshotInfo snapshot = native_.snapshot(pool, false);
    snapshot.device_traces.assign(state_.device_count, {});
    const std::lock_guard lock(state_.mutex);
    for (const auto& [device, gpu] : state_.gpus) {
      state_.registrations.fix_mem_pools(gpu, pool);
      const Segments segments(device, gpu, state_.ledger, state_.is_mapped);
      for (const caching::SegmentInfo& segment : segments.all()) {
        const bool is_asked_for = pool == kNoPool || pool == segment.owner_private_pool_id;
        if (is_asked_for && state_.registrations.show(gpu, segment)) {
          snapshot.segments.push_back(segment);
        }
      }
    }
    if (include_traces) state_.history.copy_to(snapshot);
    return snapshot;
  }
  bool isHistoryEnabled() override { return state_.history.is_enabled(); }
  void recordHistory(bool is_enabled, caching::CreateContextFn gatherer, std::size_t capacity,
                     caching::RecordContext when, bool clear,
                     const std::vector<std::string>& skipped) override {
    const std::lock_guard lock(state_.mutex);
    state_.history.configure(is_enabled, gatherer, capacity, when, clear, skipped);
  }
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override {
    const DeviceIndex device = c10::cuda::current_device();
    const std::lock_guard lock(state_.mutex);
    state_.history.annotate(device, fields);
  }
  void pushCompileContext(std::string& context) override {
    History::compile_contexts.push_back(context);
  }
  void popCompileContext() override {
    if (!History::compile_contexts.empty()) History::compile_contexts.pop_back();
  }
  void setUserMetadata(const std::string& metadata) override { History::metadata = metadata; }
  std::string getUserMetadata() override { return History::metadata; }
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    const std::lock_guard lock(state_.mutex);
    state_.observers.push_back(std::move(observer));
  }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    native_.attachAllocatorTraceTracker(tracker);
    const std::lock_guard lock(state_.mutex);
    state_.history.add_tracker(std::move(tracker));
    state_.registrations.note_tracker();
  }

  // Private pools

  void createOrIncrefPool(DeviceIndex device, MempoolId_t id,
                          std::shared_ptr<caching::CUDAAllocator> source) override {
    const std::lock_guard lock(state_.mutex);
    const auto kind = source != nullptr ? PrivatePool::Kind::kNative : PrivatePool::Kind::kMemPool;
    if (state_.gpu(device).use(id, kind).memory) return;
    state_.native.begin_use();
    native_.createOrIncrefPool(device, id, std::move(source));
  }
  void beginAllocateToPool(DeviceIndex device, MempoolId_t id,
                           std::function<bool(cudaStream_t)> filter) override {
    if (is_native(device, id)) {
      state_.collect_native_blocks(device);
      native_.beginAllocateToPool(device, id, filter);
    }
    const std::lock_guard lock(state_.mutex);
    std::shared_ptr<void>* const companion = state_.gpu(device).begin(id, std::move(filter));
    if (companion != nullptr && state_.native.is_in_use()) {
      *companion = warn_native_of_capture(device);
    }
  }
  void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
    if (is_native(device, id)) native_.endAllocateToPool(device, id);
    const std::lock_guard lock(state_.mutex);
    state_.gpu(device).end(id);
  }
  void releasePool(DeviceIndex device, MempoolId_t id) override {
    if (is_forked_child) return;
    if (is_native(device, id)) native_.releasePool(device, id);
    const std::lock_guard lock(state_.mutex);
    state_.gpu(device).release(id);
    state_.registrations.let_go_if_untracked(state_.gpu(device), id);
  }
  int getPoolUseCount(DeviceIndex device, MempoolId_t id) override {
    const std::lock_guard lock(state_.mutex);
    return state_.gpu(device).private_pool(id).use_count;
  }
  void setUseOnOOM(DeviceIndex device, MempoolId_t id, bool use_on_oom) override {
    if (is_forked_child) return;
    const std::lock_guard lock(state_.mutex);
    PrivatePool& pool = state_.gpu(device).private_pool(id);
    pool.helps_when_out_of_memory = use_on_oom;
    // Only a MemPool's destructor turns it off, just before its release.
    if (!use_on_oom && pool.mem_pool != nullptr) pool.mem_pool->is_dropped = true;
  }
  void setNoSplit(DeviceIndex device, MempoolId_t id) override {
    if (is_native(device, id)) native_.setNoSplit(device, id);
  }

  bool checkPoolLiveAllocations(DeviceIndex /*device*/, MempoolId_t id,
                                const std::unordered_set<void*>& expected) override {
    const std::lock_guard lock(state_.mutex);
    const auto blocks = state_.ledger.blocks_of(id);
    return blocks.size() == expected.size() &&
           std::ranges::all_of(blocks, [&](const auto& at) { return expected.contains(at.first); });
  }
  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device,
                                                              MempoolId_t id) override {
    TORCH_CHECK(!is_native(device, id),
                "streampool cannot checkpoint a MemPool that has an allocator of its own");
    auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->pool = id;
    const std::lock_guard lock(state_.mutex);
    checkpoint->blocks = state_.ledger.blocks_of(id);
    TORCH_CHECK(
        std::ranges::none_of(checkpoint->blocks,
                             [](const auto& at) { return at.second.is_direct(); }),
        "streampool cannot checkpoint a MemPool while it holds tensors from outside captures. "
        "Take a first checkpoint while it is empty, or use torch.cuda.graph_pool_handle()");
    if (const auto& mem_pool = state_.gpu(device).private_pool(id).mem_pool) {
      mem_pool->is_fixed = true;
    }
    return checkpoint;
  }
  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) override {
    const auto& checkpoint = dynamic_cast<const Checkpoint&>(*state);
    std::vector<GraphMemory::Block> live;
    live.reserve(checkpoint.blocks.size());
    for (const auto& [address, block] : checkpoint.blocks) {
      live.push_back({address, rounded(block.requested)});
    }
    caching::CheckpointDelta delta;
    const std::lock_guard lock(state_.mutex);
    state_.gpu(device).private_pool(checkpoint.pool).memory->restore(live);
    for (const auto& [address, block] : state_.ledger.blocks_of(checkpoint.pool)) {
      state_.ledger.remove(address);
      delta.ptrs_freed.push_back(address);
    }
    for (const auto& [address, block] : checkpoint.blocks) {
      state_.ledger.add(address, block);
      delta.dataptrs_allocd.push_back(own(address, device));
    }
    return delta;
  }

  // Other processes and devices

  caching::ShareableHandle shareIpcHandle(void* address) override {
    if (block_at(address).is_native) return native_.shareIpcHandle(address);
    return {0, std::string(kHandlePrefix) + export_block(address)};
  }
  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    if (!handle.starts_with(kHandlePrefix)) return native_.getIpcDevPtr(std::move(handle));
    auto block = std::make_shared<ImportedBlock>(imports_, handle.substr(kHandlePrefix.size()));
    return {block->data(), [this, block](void* /*address*/) { close(*block); }};
  }
  void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override {
    open(device).device().enable_peer_access(open(owner).device());
    native_.enablePeerAccess(device, owner);
  }
  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device,
                          std::size_t size, cudaStream_t stream, bool has_peer_access) override {
    // Without peer access, the plain copy does not reach another device's mapped memory.
    return has_peer_access || to_device == from_device
               ? cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream)
               : cudaMemcpyPeerAsync(to, to_device, from, from_device, size, stream);
  }

  // NOLINTBEGIN(modernize-use-override): only later releases have these.

  bool supportsUserMetadata() { return true; }
  /// For a policy of PyTorch's own allocator, which this one lacks: there is nothing to tell.
  void attachOomRejectionObserver(caching::OutOfMemoryObserver /*observer*/) {}
  void markCaptureBegin(DeviceIndex device) {
    mark_capture(device, true);
    [&](auto& native) {
      if constexpr (requires { native.markCaptureBegin(device); }) native.markCaptureBegin(device);
    }(native_);
  }
  void markCaptureEnd(DeviceIndex device) {
    mark_capture(device, false);
    [&](auto& native) {
      if constexpr (requires { native.markCaptureEnd(device); }) native.markCaptureEnd(device);
    }(native_);
  }
  bool isCaptureContext(DeviceIndex device) {
    std::unique_lock lock(state_.mutex);
    const Gpu* const gpu = state_.open_gpu(device);
    if (gpu == nullptr || !gpu->may_be_capturing()) return false;
    lock.unlock();
    const c10::cuda::CUDAGuard guard(device);
    return is_capturing(c10::cuda::getCurrentCUDAStream(device));
  }
  Context getContextForPointer(const void* address) {
    const std::optional<Block> block = find_block(address);
    return block ? block->context : nullptr;
  }

  // NOLINTEND(modernize-use-override)

#if TORCH_VERSION_MINOR >= 16
  void annotateMemory(const void* address, const std::string& note) override {
    const Context stack = state_.history.gather(caching::RecordContext::ALLOC);
    const std::lock_guard lock(state_.mutex);
    if (const std::optional<Block> block = state_.ledger.find(address)) {
      state_.history.record(History::Action::ANNOTATE, address, *block, stack, note);
    }
  }
  /// Without an answer, a lazy clone copies at once.
  std::optional<c10::AllocationStreamInfo> allocation_stream_info(
      const void* address) const override {
    const std::optional<Block> block = installed->find_block(address);
    if (!block || block->private_pool != kNoPool) return std::nullopt;
    return {{.stream = c10::cuda::getStreamFromExternal(block->stream, block->device),
             .capture_id = 0,
             .private_pool = false}};
  }
#endif

 private:
  static void delete_block(void* address) { installed->raw_delete(address); }
  static c10::DataPtr own(void* address, DeviceIndex device) {
    return {address, address, &delete_block, {c10::kCUDA, device}};
  }

  /// With one GPU it spares the warm path a call of the runtime.
  [[nodiscard]] DeviceIndex current_device() const {
    return state_.device_count == 1 ? DeviceIndex{0} : c10::cuda::current_device();
  }
  void* allocate_on(std::size_t size, c10::cuda::CUDAStream stream) {
    void* const address = tensors_.try_allocate_plain(size, stream.device_index(), stream.stream());
    return address != nullptr ? address : tensors_.allocate(size, stream);
  }

  const Gpu& open(DeviceIndex device) {
    const std::lock_guard lock(state_.mutex);
    return state_.gpu(device);
  }
  std::optional<Block> find_block(const void* address) {
    const std::lock_guard lock(state_.mutex);
    return state_.ledger.find(address);
  }
  Block block_at(void* address) {
    const std::optional<Block> block = find_block(address);
    TORCH_CHECK(block.has_value(), "invalid device pointer: ", address);
    return *block;
  }
  bool is_native(DeviceIndex device, MempoolId_t id) {
    const std::lock_guard lock(state_.mutex);
    return state_.gpu(device).has_own_allocator(id);
  }

  void mark_capture(DeviceIndex device, bool has_begun) {
    const std::lock_guard lock(state_.mutex);
    state_.gpu(device).mark_capture(has_begun);
  }
  // While any pool is being allocated to, it records no event for the blocks that it serves.
  std::shared_ptr<void> warn_native_of_capture(DeviceIndex device) {
    const MempoolId_t unused{~c10::CaptureId_t{0}, ++warning_count_};
    native_.beginAllocateToPool(device, unused, [](cudaStream_t) { return false; });
    return {nullptr, [this, device, unused](void* /*nothing*/) {
              native_.endAllocateToPool(device, unused);
              native_.releasePool(device, unused);
            }};
  }

  // PyTorch closes a shared tensor first, and waits for its stream afterwards.
  void close(ImportedBlock& block) {
    if (is_forked_child) return;
    try {
      const auto device = static_cast<DeviceIndex>(block.device().ordinal());
      std::unique_lock lock(state_.mutex);
      Gpu& gpu = state_.gpu(device);
      const bool may_be_capturing = gpu.may_be_capturing();
      std::vector<cudaStream_t> streams = gpu.streams().lasting();
      lock.unlock();
      if (may_be_capturing || !gpu.try_synchronize()) {
        streams.push_back(c10::cuda::getCurrentCUDAStream(device));
        for (cudaStream_t stream : streams) block.record_use(Queue::wrap(gpu.device(), stream));
      }
    } catch (const std::exception& error) {
      TORCH_WARN_ONCE("streampool could not wait for a shared tensor's work: ", error.what());
    }
    block.reset();
  }

  State state_;
  Tensors tensors_{state_};
  ImportCache imports_;
  caching::CUDAAllocator& native_;
  c10::CaptureId_t warning_count_ = 0;
};

}  // namespace
}  // namespace streampool::pytorch

/// Whether PyTorch has begun to use its allocator.
extern "C" STREAMPOOL_API bool streampool_torch_is_too_late() {
  return c10::cuda::CUDACachingAllocator::get()->initialized();
}

/// For a new MemPool. Gives the number of its pool, or 0 if that fails.
extern "C" STREAMPOOL_API std::uint64_t streampool_torch_make_region(int device,
                                                                     std::uint64_t graph_id,
                                                                     std::uint64_t user_id) try {
  streampool::pytorch::State& state = streampool::pytorch::Allocator::installed->state();
  const std::lock_guard lock(state.mutex);
  const auto& mem_pool =
      state.gpu(static_cast<c10::DeviceIndex>(device)).private_pool({graph_id, user_id}).mem_pool;
  if (mem_pool == nullptr) return 0;
  mem_pool->is_region = true;
  return mem_pool->pool.snapshot(streampool::SnapshotDetail::counts).pool;
} catch (const std::exception&) {
  return 0;
}

extern "C" STREAMPOOL_API void streampool_torch_install(bool is_mapped) {
  using streampool::pytorch::Allocator;
  namespace caching = c10::cuda::CUDACachingAllocator;
  if (Allocator::installed != nullptr) return;
  // Never destroyed: tensors outlive everything.
  Allocator::installed = new Allocator(*caching::get(), is_mapped);
  caching::allocator.store(Allocator::installed);
  // For torch.accelerator. The priority that PyTorch gives its own differs between releases.
  for (int priority = 0;
       priority <= UINT8_MAX && c10::GetAllocator(c10::kCUDA) != Allocator::installed; ++priority) {
    c10::SetAllocator(c10::kCUDA, Allocator::installed, static_cast<std::uint8_t>(priority));
  }
  streampool::pytorch::HostAllocator::install(Allocator::installed->state());
  pthread_atfork(nullptr, nullptr, [] {
    streampool::pytorch::is_forked_child = Allocator::installed->initialized();
  });
}
