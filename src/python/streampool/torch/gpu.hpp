// One GPU's pool, and the private pools of graphs and MemPool.
#pragma once

#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "ledger.hpp"
#include "mem_pool.hpp"
#include "pool_figures.hpp"
#include "pool_set.hpp"
#include "streampool/error.hpp"
#include "streampool/graph.hpp"
#include "streams.hpp"

namespace streampool::pytorch {

/// What goes back to the pool when the memory is dropped: the parts with no live block in them.
inline std::vector<GraphMemory::Block> idle_parts(const GraphMemory& memory) {
  const auto end_of = [](const GraphMemory::Block& block) -> void* {
    return static_cast<std::byte*>(block.address) + block.size;
  };
  const std::vector<GraphMemory::Block> live = memory.live_blocks();
  std::vector<GraphMemory::Block> parts = memory.parts();
  std::erase_if(parts, [&](const GraphMemory::Block& part) {
    const auto next = std::ranges::upper_bound(live, part.address, {}, end_of);
    return next != live.end() && next->address < end_of(part);
  });
  return parts;
}

struct PrivatePool {
  enum class Kind : std::uint8_t { kForGraphs, kMemPool, kNative };

  /// Empty for one with an allocator of its own.
  std::optional<GraphMemory> memory;
  /// Null for that too, and for one that only graphs have named, whose memory is the default
  /// pool's.
  std::shared_ptr<MemPool> mem_pool;
  /// The region that has the memory instead, if those graphs began in one.
  std::shared_ptr<MemPool> region;
  int use_count = 0;
  bool helps_when_out_of_memory = false;
};

/// The caller holds the allocator's lock, for the calls from `streams` on.
class Gpu {
 public:
  explicit Gpu(c10::DeviceIndex index) : index_(index), device_(Backend::cuda, index) {
    const double fraction = caching::CUDAAllocatorConfig::per_process_memory_fraction();
    if (fraction < 1) set_memory_fraction(fraction);
  }

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const Pool& pool() const { return pool_; }
  [[nodiscard]] const Pool& pool_of(const Block& block) const {
    const MemPool* const own = block.mem_pool.get();
    return own != nullptr ? own->pool : pool_;
  }
  [[nodiscard]] double total_bytes() const {
    return static_cast<double>(device_.memory_info().total_bytes);
  }
  /// For the MemPools too, and up to the limit that STREAMPOOL_CONF gave.
  void set_memory_fraction(double fraction) const {
    const auto bytes = static_cast<std::size_t>(fraction * total_bytes());
    pool_.set_limit(std::min(first_limit_, fraction < 1 ? bytes : no_limit));
  }

  [[nodiscard]] bool is_current_stream_capturing() const {
    cudaStream_t current = c10::cuda::getCurrentCUDAStream(index_).stream();
    return current != nullptr && is_capturing(current);
  }
  /// False, at once, if that would void a capture that another library has begun.
  bool try_synchronize() const {  // NOLINT(modernize-use-nodiscard)
    if (is_current_stream_capturing()) return false;
    try {
      device_.synchronize();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::invalid_argument) return false;
      throw;
    }
    return true;
  }

  /// A use by the per-thread stream, which no free can reach, awaits the whole device.
  void await_device_at_free(const Pool& pool, void* block) const {
    pool.record_use(block, Queue::wrap(device_, cudaStreamPerThread));
  }

  /// Whether a private pool may serve some stream.
  [[nodiscard]] bool has_routes() const { return has_routes_; }

  Streams& streams() { return streams_; }
  PoolSet& pools() { return pools_; }
  [[nodiscard]] const PoolSet& pools() const { return pools_; }
  PoolFigures& figures() { return figures_; }
  /// Leaves out those that PyTorch's own allocator serves.
  [[nodiscard]] std::map<c10::MempoolId_t, std::size_t> reserved_by_private_pools() const {
    std::map<c10::MempoolId_t, std::size_t> reserved;
    for (const auto& [id, pool] : private_pools_) {
      if (pool.memory) reserved[id] = pool.memory->reserved_bytes();
    }
    for (const auto& own : pools_.mem_pools()) reserved[own->id] = own->pool.stats().reserved_bytes;
    for (const auto& [id, pool] : private_pools_) {
      if (pool.region == nullptr) continue;
      // A paused region has nothing reserved.
      reserved[id] = std::min(reserved[id], reserved[pool.region->id]);
      reserved[pool.region->id] -= reserved[id];
    }
    return reserved;
  }

  [[nodiscard]] const std::map<c10::MempoolId_t, PrivatePool>& private_pools() const {
    return private_pools_;
  }
  PrivatePool& private_pool(c10::MempoolId_t id) {
    const auto found = private_pools_.find(id);
    TORCH_CHECK(found != private_pools_.end(), "there is no memory pool (", id.first, ", ",
                id.second, ") on this device");
    return found->second;
  }
  [[nodiscard]] bool has_own_allocator(c10::MempoolId_t id) const {
    return private_pools_.contains(id) && !private_pools_.at(id).memory;
  }
  /// `kind` counts only if the pool is new.
  PrivatePool& use(c10::MempoolId_t id, PrivatePool::Kind kind) {
    if (!private_pools_.contains(id)) private_pools_.emplace(id, make_private_pool(id, kind));
    PrivatePool& pool = private_pools_.at(id);
    ++pool.use_count;
    return pool;
  }
  void release(c10::MempoolId_t id) {
    PrivatePool& pool = private_pool(id);
    if (--pool.use_count != 0) return renew_if_unused(pool);
    if (pool.memory) note_release(*pool.memory);
    if (pool.mem_pool != nullptr) pool.mem_pool->is_released = true;
    private_pools_.erase(id);
  }
  /// A GraphMemory gives nothing back while it has a handle, so a MemPool whose graphs have gone
  /// gets a new one.
  void renew_unused_graph_memory() {
    for (auto& [id, pool] : private_pools_) renew_if_unused(pool);
  }

  /// Until `end`, the pool serves the streams that `filter` accepts. For a capture it gives a place
  /// for what is to last as long, and otherwise null.
  std::shared_ptr<void>* begin(c10::MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
    end_abandoned_captures();
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(index_);
    std::list<Scope> added(1);
    Scope& scope = added.front();
    scope.id = id;
    scope.origin = stream.stream();
    // A graph's filter accepts nothing until its capture has begun.
    scope.is_for_graph = !filter(scope.origin);
    scope.filter = std::move(filter);
    const PrivatePool& pool = use(id, PrivatePool::Kind::kForGraphs);
    auto using_pool = c10::make_scope_exit([&] { release(id); });
    if (scope.is_for_graph) {
      // While it still tells which stream it is, so that its graphs can share memory.
      if (streams_.lasting_home(stream) == nullptr) streams_.external_home(scope.origin);
      scope.queue = streams_.ordinary(stream);
      pool.memory ? scope.captures.emplace_back(*scope.queue, *pool.memory)
                  : scope.captures.emplace_back(device_);
    }
    using_pool.release();
    scopes_.splice(scopes_.begin(), added);
    has_routes_ = true;
    return scope.is_for_graph ? &scope.companion : nullptr;
  }
  void end(c10::MempoolId_t id) {
    auto found = std::ranges::find_if(scopes_, [&](const Scope& scope) {
      return scope.id == id && scope.thread == std::this_thread::get_id();
    });
    if (found == scopes_.end()) found = std::ranges::find(scopes_, id, &Scope::id);
    if (found != scopes_.end()) {
      scopes_.erase(found);
      has_routes_ = !scopes_.empty();
      return;
    }
    TORCH_CHECK(abandoned_.erase(id) != 0, "endAllocateToPool: not recording to that pool");
    // This release of PyTorch cleans up after all, and will release it next.
    use(id, PrivatePool::Kind::kForGraphs);
  }
  /// For a pool that the stream's capture was not begun with. Its memory then hears of that
  /// capture's end, and so can serve the next.
  void announce_capture_to(c10::MempoolId_t id, cudaStream_t stream) {
    for (Scope& scope : scopes_) {
      if (scope.is_for_graph && scope.filter(stream)) {
        scope.captures.emplace_back(*scope.queue, *private_pool(id).memory);
      }
    }
  }
  /// When a capture fails, PyTorch may call neither `end` nor `release`.
  void end_abandoned_captures() {
    scopes_.remove_if([&](const Scope& scope) {
      if (!scope.is_for_graph || scope.thread != std::this_thread::get_id() ||
          is_capturing(scope.origin)) {
        return false;
      }
      abandoned_.insert(scope.id);
      release(scope.id);
      return true;
    });
    has_routes_ = !scopes_.empty();
  }
  /// Newer releases end a capture's scope around the body of a conditional node, and mark the
  /// whole.
  void mark_capture(bool has_begun) {
    if (has_begun) marked_captures_.emplace_back(device_);
    if (!has_begun && !marked_captures_.empty()) marked_captures_.pop_back();
  }
  [[nodiscard]] bool may_be_capturing() const {
    return !marked_captures_.empty() || std::ranges::any_of(scopes_, &Scope::is_for_graph);
  }

  [[nodiscard]] bool is_allocating_to(c10::MempoolId_t id) const {
    return std::ranges::count(scopes_, id, &Scope::id) != 0;
  }
  [[nodiscard]] bool is_capturing_to(c10::MempoolId_t id) const {
    return std::ranges::any_of(
        scopes_, [&](const Scope& scope) { return scope.id == id && scope.is_for_graph; });
  }
  [[nodiscard]] bool is_outside_every_pool() const {
    return scopes_.empty() && marked_captures_.empty();
  }

  /// The private pool that serves the stream now.
  [[nodiscard]] c10::MempoolId_t route(cudaStream_t stream) const {
    for (const Scope& scope : scopes_) {
      if (scope.filter(stream)) return scope.id;
    }
    return kNoPool;
  }

  /// The idle parts of the pools that were released since the last wait for such parts.
  std::set<void*> released_parts;

 private:
  struct Scope {
    c10::MempoolId_t id;
    std::function<bool(cudaStream_t)> filter;
    cudaStream_t origin = nullptr;
    bool is_for_graph = false;
    std::thread::id thread = std::this_thread::get_id();
    /// The origin's, for a graph.
    std::optional<Queue> queue;
    std::list<Capture> captures;
    std::shared_ptr<void> companion;
  };

  PrivatePool make_private_pool(c10::MempoolId_t id, PrivatePool::Kind kind) {
    if (kind == PrivatePool::Kind::kNative) return {};
    if (kind == PrivatePool::Kind::kForGraphs) {
      const std::shared_ptr<MemPool> region = region_of_this_thread();
      return {.memory = GraphMemory(region != nullptr ? region->pool : pool_), .region = region};
    }
    const std::shared_ptr<MemPool> mem_pool = pools_.add(id);
    return {.memory = GraphMemory(mem_pool->pool), .mem_pool = mem_pool};
  }
  [[nodiscard]] std::shared_ptr<MemPool> region_of_this_thread() const {
    for (const Scope& scope : scopes_) {
      const auto pool = private_pools_.find(scope.id);
      if (scope.thread != std::this_thread::get_id() || pool == private_pools_.end()) continue;
      const std::shared_ptr<MemPool>& own = pool->second.mem_pool;
      if (own != nullptr && own->is_region) return own;
    }
    return nullptr;
  }
  void note_release(const GraphMemory& memory) {
    for (const GraphMemory::Block& part : idle_parts(memory)) released_parts.insert(part.address);
  }
  void renew_if_unused(PrivatePool& pool) {
    const MemPool* const own = pool.mem_pool.get();
    if (own == nullptr || own->is_dropped || own->is_fixed || own->has_uncounted_graphs) return;
    // PyTorch's object counts once, as does each scope. Any further use is a graph's.
    const auto scope_count = std::ranges::count(scopes_, own->id, &Scope::id);
    if (is_capturing_to(own->id) || pool.use_count > 1 + scope_count) return;
    // The parts around a live block would stay, and serve no later capture.
    if (pool.memory->parts().empty() || !pool.memory->live_blocks().empty()) return;
    note_release(*pool.memory);
    pool.memory = GraphMemory(own->pool);
  }

  const c10::DeviceIndex index_;
  const Device device_;
  const Pool pool_ = device_.default_pool();
  const std::size_t first_limit_ = pool_.limit();
  Streams streams_{device_};
  PoolSet pools_{device_};
  PoolFigures figures_{pools_};
  std::map<c10::MempoolId_t, PrivatePool> private_pools_;
  /// Innermost first.
  std::list<Scope> scopes_;
  std::atomic<bool> has_routes_{false};
  std::set<c10::MempoolId_t> abandoned_;
  std::list<Capture> marked_captures_;
};

}  // namespace streampool::pytorch
