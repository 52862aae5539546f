#include "src/c_api/handles.hpp"

STREAMPOOL_HANDLE(address_range, AddressRange, "the address range");
STREAMPOOL_HANDLE(physical_memory, PhysicalMemory, "the physical memory");
STREAMPOOL_HANDLE(mapping, Mapping, "the mapping");
STREAMPOOL_HANDLE(growable_buffer, GrowableBuffer, "the buffer");

streampool_status_t streampool_virtual_memory_info(streampool_device_t* device,
                                                   streampool_virtual_memory_info_t* info) {
  return filling(info, [&] {
    const streampool::VirtualMemoryInfo found = virtual_memory_info(use(device));
    return streampool_virtual_memory_info_t{
        .minimum_granularity = found.minimum_granularity,
        .recommended_granularity = found.recommended_granularity,
        .supported = found.supported,
        .maps_parts = found.maps_parts};
  });
}

streampool_status_t streampool_address_range_create(streampool_device_t* device, size_t size,
                                                    void* hint,
                                                    streampool_address_range_t** range) {
  return creating(range, [&] { return streampool::AddressRange(use(device), size, hint); });
}

STREAMPOOL_SHARED_CALLS(address_range)
STREAMPOOL_HANDLE_GETTER(address_range, device)
STREAMPOOL_GETTER(address_range, data, void*)
STREAMPOOL_GETTER(address_range, size, size_t)

streampool_status_t streampool_physical_memory_create(streampool_device_t* device, size_t size,
                                                      streampool_physical_memory_t** memory) {
  return creating(memory, [&] { return streampool::PhysicalMemory(use(device), size); });
}

STREAMPOOL_SHARED_CALLS(physical_memory)
STREAMPOOL_HANDLE_GETTER(physical_memory, device)
STREAMPOOL_GETTER(physical_memory, size, size_t)

streampool_status_t streampool_mapping_create(streampool_address_range_t* range, size_t position,
                                              streampool_physical_memory_t* memory, size_t offset,
                                              size_t size, streampool_access_mode_t mode,
                                              streampool_mapping_t** mapping) {
  return creating(mapping, [&] {
    return streampool::Mapping(use(range), position, use(memory), offset, size, to_cpp(mode));
  });
}

STREAMPOOL_RELEASE(mapping)
STREAMPOOL_GETTER(mapping, data, void*)
STREAMPOOL_GETTER(mapping, size, size_t)
STREAMPOOL_ACTION(mapping, unmap)
STREAMPOOL_ACTION_WITH(mapping, record_use, queue)

streampool_status_t streampool_mapping_access(streampool_mapping_t* mapping,
                                              streampool_device_t* device,
                                              streampool_access_mode_t* mode) {
  return returning(mode, [&] { return to_c(use(mapping).access(use(device))); });
}

streampool_status_t streampool_mapping_set_access(streampool_mapping_t* mapping,
                                                  streampool_access_mode_t mode,
                                                  streampool_device_t* device) {
  return guarded([&] { use(mapping).set_access(to_cpp(mode), use(device)); });
}

streampool_status_t streampool_growable_buffer_create(size_t max_size, streampool_queue_t* queue,
                                                      streampool_growable_buffer_t** buffer) {
  return creating(buffer, [&] { return streampool::GrowableBuffer(max_size, use(queue)); });
}

STREAMPOOL_RELEASE(growable_buffer)
STREAMPOOL_GETTER(growable_buffer, data, void*)
STREAMPOOL_GETTER(growable_buffer, size, size_t)
STREAMPOOL_GETTER(growable_buffer, capacity, size_t)
STREAMPOOL_GETTER(growable_buffer, max_size, size_t)
STREAMPOOL_SETTER(growable_buffer, resize, size_t)
STREAMPOOL_ACTION(growable_buffer, shrink_to_fit)
STREAMPOOL_ACTION_WITH(growable_buffer, record_use, queue)
