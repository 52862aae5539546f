#include "src/c_api/handles.hpp"

using streampool::Device;

// The names are literals, and so end in a null character.
streampool_status_t streampool_backend_to_string(streampool_backend_t backend, const char** name) {
  return returning(name, [&] { return to_string(to_cpp(backend)).data(); });
}

streampool_status_t streampool_memory_kind_to_string(streampool_memory_kind_t kind,
                                                     const char** name) {
  return returning(name, [&] { return to_string(to_cpp(kind)).data(); });
}

streampool_status_t streampool_backend_info(streampool_backend_t backend, int* device_count,
                                            char** detail) {
  return returning(device_count, [&] {
    if (detail != nullptr) *detail = nullptr;
    const streampool::BackendInfo info = backend_info(to_cpp(backend));
    if (detail != nullptr) *detail = new_text(info.detail);
    return info.device_count;
  });
}

streampool_status_t streampool_device_create(streampool_backend_t backend, int ordinal,
                                             streampool_device_t** device) {
  return creating(device, [&] { return Device(to_cpp(backend), ordinal); });
}

streampool_status_t streampool_device_wrap(streampool_backend_t backend, void* native_context,
                                           void* native_device, streampool_device_t** device) {
  return creating(device,
                  [&] { return Device::wrap(to_cpp(backend), native_context, native_device); });
}

streampool_status_t streampool_device_custom(const streampool_backend_ops_t* ops, void* state,
                                             streampool_device_t** device) {
  return creating(device, [&] { return Device::custom(*required(ops, "the backend"), state); });
}

STREAMPOOL_SHARED_CALLS(device)
STREAMPOOL_GETTER(device, ordinal, int)
STREAMPOOL_GETTER(device, native, void*)
STREAMPOOL_GETTER(device, native_device, void*)
STREAMPOOL_ACTION(device, synchronize)
STREAMPOOL_ACTION_WITH(device, enable_peer_access, device)
STREAMPOOL_ACTION_WITH(device, disable_peer_access, device)

streampool_status_t streampool_device_backend(streampool_device_t* device,
                                              streampool_backend_t* backend) {
  return returning(backend, [&] { return to_c(use(device).backend()); });
}

streampool_status_t streampool_device_name(streampool_device_t* device, char** name) {
  return returning(name, [&] { return new_text(use(device).name()); });
}

streampool_status_t streampool_device_sub_devices(streampool_device_t* device,
                                                  streampool_device_t** devices, size_t capacity,
                                                  size_t* count) {
  return listing(devices, capacity, count, [&] { return use(device).sub_devices(); });
}

streampool_status_t streampool_device_memory_info(streampool_device_t* device,
                                                  streampool_memory_info_t* info) {
  return filling(info, [&] {
    const streampool::MemoryInfo found = use(device).memory_info();
    return streampool_memory_info_t{.free_bytes = found.free_bytes,
                                    .total_bytes = found.total_bytes};
  });
}

streampool_status_t streampool_device_supports(streampool_device_t* device,
                                               streampool_memory_kind_t kind, bool* is_supported) {
  return returning(is_supported, [&] { return use(device).supports(to_cpp(kind)); });
}

streampool_status_t streampool_device_capabilities(streampool_device_t* device,
                                                   streampool_memory_scope_t scope,
                                                   streampool_memory_capabilities_t* capabilities) {
  return filling(capabilities, [&] {
    const streampool::MemoryCapabilities found = use(device).capabilities(to_cpp(scope));
    return streampool_memory_capabilities_t{.access = found.access,
                                            .atomic = found.atomic,
                                            .concurrent = found.concurrent,
                                            .concurrent_atomic = found.concurrent_atomic};
  });
}

streampool_status_t streampool_device_can_access_peer(streampool_device_t* device,
                                                      streampool_device_t* owner,
                                                      bool* can_access) {
  return returning(can_access, [&] { return use(device).can_access_peer(use(owner)); });
}

streampool_status_t streampool_import_host_memory(streampool_device_t* device, const void* memory,
                                                  size_t size) {
  return guarded([&] { import_host_memory(use(device), memory, size); });
}

streampool_status_t streampool_release_host_import(streampool_device_t* device,
                                                   const void* memory) {
  return guarded([&] { release_host_import(use(device), memory); });
}
