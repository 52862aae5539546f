#include <cstring>
#include <string>
#include <string_view>

#include "src/c_api/handles.hpp"
#include "src/errors.hpp"

using streampool::ImportedBlock;
using streampool::c_api::creating;
using streampool::c_api::filling;
using streampool::c_api::guarded;
using streampool::c_api::required;
using streampool::c_api::returning;
using streampool::c_api::use;

STREAMPOOL_HANDLE(imported_block, ImportedBlock, "the imported block");

streampool_status_t streampool_export_block(const void* pointer, void* exported, size_t capacity,
                                            size_t* size) {
  return returning(size, [&] {
    required(exported, "the place for the export");
    const std::string bytes = streampool::export_block(pointer);
    if (bytes.size() > capacity) {
      streampool::detail::reject_argument("the export has " + std::to_string(bytes.size()) +
                                          " bytes, and there is room for " +
                                          std::to_string(capacity));
    }
    return bytes.copy(static_cast<char*>(exported), capacity);
  });
}

streampool_status_t streampool_imported_block_create(streampool_device_t* device,
                                                     const void* exported, size_t size,
                                                     streampool_imported_block_t** block) {
  return creating(block, [&] {
    const std::string_view bytes(static_cast<const char*>(required(exported, "the export")), size);
    return device != nullptr ? ImportedBlock(use(device), bytes) : ImportedBlock(bytes);
  });
}

STREAMPOOL_RELEASE(imported_block, block)

streampool_status_t streampool_imported_block_data(streampool_imported_block_t* block,
                                                   void** data) {
  return returning(data, [&] { return use(block).data(); });
}

streampool_status_t streampool_imported_block_size(streampool_imported_block_t* block,
                                                   size_t* size) {
  return returning(size, [&] { return use(block).size(); });
}

streampool_status_t streampool_imported_block_device(streampool_imported_block_t* block,
                                                     streampool_device_t** device) {
  return creating(device, [&] { return use(block).device(); });
}

streampool_status_t streampool_imported_block_record_use(streampool_imported_block_t* block,
                                                         streampool_queue_t* queue) {
  return guarded([&] { use(block).record_use(use(queue)); });
}

streampool_status_t streampool_legacy_ipc_handle(const void* pointer,
                                                 streampool_legacy_ipc_handle_t* handle) {
  return filling(handle, [&] {
    const streampool::LegacyIpcHandle found = streampool::legacy_ipc_handle(pointer);
    streampool_legacy_ipc_handle_t whole{.offset = found.offset};
    std::memcpy(whole.bytes, found.bytes.data(), sizeof(whole.bytes));
    return whole;
  });
}
