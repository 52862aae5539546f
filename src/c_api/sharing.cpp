#include <cstring>
#include <string>
#include <string_view>

#include "src/base/errors.hpp"
#include "src/c_api/handles.hpp"

using streampool::ImportedBlock;

STREAMPOOL_HANDLE(imported_block, ImportedBlock, "the imported block");

streampool_status_t streampool_export_block(const void* pointer, void* exported, size_t capacity,
                                            size_t* size) {
  return returning(size, [&] {
    required(exported, "the place for the export");
    const std::string bytes = streampool::export_block(pointer);
    if (bytes.size() > capacity) {
      streampool::detail::reject_argument("the export has {} bytes, and there is room for {}",
                                          bytes.size(), capacity);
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

STREAMPOOL_RELEASE(imported_block)
STREAMPOOL_HANDLE_GETTER(imported_block, device)
STREAMPOOL_GETTER(imported_block, data, void*)
STREAMPOOL_GETTER(imported_block, size, size_t)
STREAMPOOL_ACTION_WITH(imported_block, record_use, queue)

streampool_status_t streampool_legacy_ipc_handle(const void* pointer,
                                                 streampool_legacy_ipc_handle_t* handle) {
  return filling(handle, [&] {
    const streampool::LegacyIpcHandle found = streampool::legacy_ipc_handle(pointer);
    streampool_legacy_ipc_handle_t whole{.offset = found.offset};
    std::memcpy(whole.bytes, found.bytes.data(), sizeof(whole.bytes));
    return whole;
  });
}
