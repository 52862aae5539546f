#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

#include "src/c_api/handles.hpp"

using streampool::Capture;
using streampool::GraphMemory;

STREAMPOOL_HANDLE(graph_memory, GraphMemory, "the graph memory");
STREAMPOOL_HANDLE(capture, Capture, "the capture");

namespace {

using CBlock = streampool_graph_memory_block_t;
using Blocks = std::vector<GraphMemory::Block>;

/// The caller's structs may be older, and so smaller, than the library's.
std::size_t stride_of(const CBlock* array, std::size_t length) {
  if (length == 0) return 0;
  const std::size_t stride = required(array, "the array of blocks")->struct_size;
  streampool::c_api::check_struct_size(stride, sizeof(CBlock));
  return stride;
}

/// Gives the number of all blocks.
std::size_t write_array(const Blocks& blocks, CBlock* array, std::size_t capacity) {
  const std::size_t stride = stride_of(array, capacity);
  for (std::size_t index = 0; index < std::min(capacity, blocks.size()); ++index) {
    const CBlock whole{stride, blocks[index].address, blocks[index].size};
    std::memcpy(reinterpret_cast<std::byte*>(array) + index * stride, &whole, stride);
  }
  return blocks.size();
}

Blocks read_array(const CBlock* array, std::size_t count) {
  const std::size_t stride = stride_of(array, count);
  Blocks blocks(count);
  for (std::size_t index = 0; index < count; ++index) {
    CBlock whole{};
    std::memcpy(&whole, reinterpret_cast<const std::byte*>(array) + index * stride, stride);
    blocks[index] = {whole.address, whole.size};
  }
  return blocks;
}

}  // namespace

streampool_status_t streampool_graph_memory_create(streampool_pool_t* pool,
                                                   streampool_graph_memory_t** memory) {
  return creating(memory, [&] { return GraphMemory(use(pool)); });
}

STREAMPOOL_SHARED_CALLS(graph_memory)
STREAMPOOL_HANDLE_GETTER(graph_memory, pool)
STREAMPOOL_GETTER(graph_memory, reserved_bytes, size_t)

streampool_status_t streampool_graph_memory_parts(streampool_graph_memory_t* memory,
                                                  streampool_graph_memory_block_t* parts,
                                                  size_t capacity, size_t* count) {
  return returning(count, [&] { return write_array(use(memory).parts(), parts, capacity); });
}

streampool_status_t streampool_graph_memory_allocate(streampool_graph_memory_t* memory, size_t size,
                                                     streampool_queue_t* queue, size_t alignment,
                                                     void** block) {
  return returning(block, [&] { return use(memory).allocate(size, use(queue), alignment); });
}

streampool_status_t streampool_graph_memory_live_blocks(streampool_graph_memory_t* memory,
                                                        streampool_graph_memory_block_t* blocks,
                                                        size_t capacity, size_t* count) {
  return returning(count, [&] { return write_array(use(memory).live_blocks(), blocks, capacity); });
}

streampool_status_t streampool_graph_memory_restore(streampool_graph_memory_t* memory,
                                                    const streampool_graph_memory_block_t* blocks,
                                                    size_t count) {
  return guarded([&] { use(memory).restore(read_array(blocks, count)); });
}

streampool_status_t streampool_capture_create(streampool_device_t* device,
                                              streampool_capture_t** capture) {
  return creating(capture, [&] { return Capture(use(device)); });
}

streampool_status_t streampool_capture_create_with_memory(streampool_queue_t* origin,
                                                          streampool_graph_memory_t* memory,
                                                          streampool_capture_t** capture) {
  return creating(capture, [&] { return Capture(use(origin), use(memory)); });
}

STREAMPOOL_RELEASE(capture)
