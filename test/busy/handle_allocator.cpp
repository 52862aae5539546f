#include "test/busy/handle_allocator.hpp"

#include <bit>
#include <cstdlib>
#include <stdexcept>

#include "src/api/native_streams.hpp"
#include "streampool/streampool.h"
#include "test/busy/native_queues.hpp"

namespace streampool::test {
namespace {

using detail::Access;

class HandleAllocator : public Allocator {
 public:
  HandleAllocator(const Pool& pool, Handles handles)
      : Allocator(pool), queues_(pool.device()), handles_(handles) {}

  Stream create_stream() override {
    void* const native = queues_.create();
    // The promise holds for as long as the process lives.
    if (handles_ == Handles::kPromised) return {.native = native};
    return {.native = native, .owner = {native, [this](void* queue) { queues_.destroy(queue); }}};
  }
  Stream wrap_stream(void* native) override { return {.native = native}; }

  [[nodiscard]] bool has_full_api() const override { return false; }
  void record_use(void* /*block*/, const Stream& /*stream*/) override {
    throw std::logic_error("the C functions have no record_use");
  }

 private:
  const NativeQueues queues_;
  const Handles handles_;
};

class CFunctions final : public HandleAllocator {
 public:
  CFunctions(const Device& device, Handles handles)
      : HandleAllocator(device.default_pool(), handles), ordinal_(device.ordinal()) {
    setenv(
        kVariable,
        handles == Handles::kPromised ? "streams_outlive_pool=true" : "streams_outlive_pool=false",
        /*replace=*/1);
  }

  void* allocate(std::size_t size, std::size_t /*alignment*/, const Stream& stream) override {
    return streampool_cuda_alloc(size, ordinal_, static_cast<CUstream_st*>(stream.native));
  }
  void deallocate(void* block, const Stream& stream) override {
    streampool_cuda_free(block, 0, ordinal_, static_cast<CUstream_st*>(stream.native));
  }

 private:
  static constexpr const char* kVariable = "STREAMPOOL_CONF";

  const int ordinal_;
};

class HostHandles final : public HandleAllocator {
 public:
  HostHandles(const Device& device, Handles handles)
      : HandleAllocator(Pool(device), handles),
        streams_(pool(), *Access::state(device), handles == Handles::kPromised) {}

  void* allocate(std::size_t size, std::size_t /*alignment*/, const Stream& stream) override {
    return streams_.allocate(size, {std::bit_cast<engine::QueueHandle>(stream.native)},
                             default_alignment);
  }
  void deallocate(void* block, const Stream& stream) override {
    streams_.deallocate(block, {std::bit_cast<engine::QueueHandle>(stream.native)});
  }

 private:
  const detail::NativeStreams streams_;
};

}  // namespace

std::unique_ptr<Allocator> make_handle_allocator(const Device& device, Handles handles) {
  if (device.backend() == Backend::cuda) return std::make_unique<CFunctions>(device, handles);
  return std::make_unique<HostHandles>(device, handles);
}

}  // namespace streampool::test
