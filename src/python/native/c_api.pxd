# The part of the C API that the package uses, without its prefix. The C compiler holds each use to
# the headers.

from libc.stdint cimport uint8_t, uint64_t

cdef extern from "streampool/streampool.h" nogil:
    ctypedef bint flag "bool"
    ctypedef int status "streampool_status_t"
    ctypedef int backend_t "streampool_backend_t"
    ctypedef int kind_t "streampool_memory_kind_t"
    ctypedef int pause_mode_t "streampool_pause_mode_t"
    ctypedef int detail_t "streampool_snapshot_detail_t"

    ctypedef struct device_t "streampool_device_t"
    ctypedef struct queue_t "streampool_queue_t"
    ctypedef struct event_t "streampool_event_t"
    ctypedef struct capture_t "streampool_capture_t"
    ctypedef struct budget_t "streampool_budget_t"
    ctypedef struct pool_t "streampool_pool_t"
    ctypedef struct snapshot_t "streampool_snapshot_t"
    ctypedef struct imported_block_t "streampool_imported_block_t"

    const status SUCCESS "STREAMPOOL_SUCCESS"
    const status OUT_OF_MEMORY "STREAMPOOL_ERROR_OUT_OF_MEMORY"
    const status UNKNOWN "STREAMPOOL_ERROR_UNKNOWN"
    const backend_t CUDA "STREAMPOOL_BACKEND_CUDA"
    const backend_t SIM "STREAMPOOL_BACKEND_SIM"
    const kind_t DEVICE_MEMORY "STREAMPOOL_MEMORY_KIND_DEVICE"
    const detail_t COUNTS "STREAMPOOL_SNAPSHOT_DETAIL_COUNTS"
    const size_t DEFAULT_ALIGNMENT "STREAMPOOL_DEFAULT_ALIGNMENT"
    const size_t NO_LIMIT "STREAMPOOL_NO_LIMIT"
    enum:
        MAX_EXPORT_SIZE "STREAMPOOL_MAX_EXPORT_SIZE"

    ctypedef struct memory_info_t "streampool_memory_info_t":
        size_t struct_size, free_bytes, total_bytes

    ctypedef struct pointer_info_t "streampool_pointer_info_t":
        size_t struct_size, size
        void* base
        kind_t kind

    ctypedef struct pool_stats_t "streampool_pool_stats_t":
        size_t struct_size
        size_t requested_bytes, allocated_bytes, pending_bytes, cached_bytes, reserved_bytes
        uint64_t allocations, hits, waits, stitches, driver_calls
        size_t peak_allocated_bytes, peak_reserved_bytes

    ctypedef struct overflow_stats_t "streampool_overflow_stats_t":
        size_t struct_size, allocated_bytes, reserved_bytes, peak_reserved_bytes
        uint64_t allocations

    ctypedef struct snapshot_info_t "streampool_snapshot_info_t":
        size_t struct_size
        uint64_t pool

    ctypedef struct legacy_ipc_handle_t "streampool_legacy_ipc_handle_t":
        size_t struct_size, offset
        unsigned char bytes[64]

    ctypedef status (*pause_callback_t "streampool_pause_callback_t")(void*) noexcept
    ctypedef flag (*handler_t "streampool_out_of_memory_handler_t")(size_t, void*) noexcept

    int version "streampool_version"()
    const char* last_error "streampool_last_error"()
    void free_text "streampool_free_text"(char*)

    status backend_info "streampool_backend_info"(backend_t, int*, char**)
    status device_create "streampool_device_create"(backend_t, int, device_t**)
    status device_release "streampool_device_release"(device_t*)
    status device_equal "streampool_device_equal"(device_t*, device_t*, flag*)
    status device_backend "streampool_device_backend"(device_t*, backend_t*)
    status device_ordinal "streampool_device_ordinal"(device_t*, int*)
    status device_name "streampool_device_name"(device_t*, char**)
    status device_native "streampool_device_native"(device_t*, void**)
    status device_memory_info "streampool_device_memory_info"(device_t*, memory_info_t*)
    status device_synchronize "streampool_device_synchronize"(device_t*)
    status device_supports "streampool_device_supports"(device_t*, kind_t, flag*)
    status device_default_pool "streampool_device_default_pool"(device_t*, kind_t, pool_t**)
    status device_enable_peer_access "streampool_device_enable_peer_access"(device_t*, device_t*)

    status queue_create "streampool_queue_create"(device_t*, queue_t**)
    status queue_wrap "streampool_queue_wrap"(device_t*, void*, queue_t**)
    status queue_wrap_for_framework "streampool_queue_wrap_for_framework"(
        device_t*, void*, const char*, queue_t**)
    status queue_release "streampool_queue_release"(queue_t*)
    status queue_equal "streampool_queue_equal"(queue_t*, queue_t*, flag*)
    status queue_device "streampool_queue_device"(queue_t*, device_t**)
    status queue_native "streampool_queue_native"(queue_t*, void**)
    status queue_copy "streampool_queue_copy"(queue_t*, void*, const void*, size_t)
    status queue_memset "streampool_queue_memset"(queue_t*, void*, uint8_t, size_t)
    status queue_record "streampool_queue_record"(queue_t*, event_t**)
    status queue_wait "streampool_queue_wait"(queue_t*, event_t*)
    status queue_synchronize "streampool_queue_synchronize"(queue_t*)

    status event_wrap "streampool_event_wrap"(device_t*, void*, event_t**)
    status event_release "streampool_event_release"(event_t*)
    status event_equal "streampool_event_equal"(event_t*, event_t*, flag*)
    status event_device "streampool_event_device"(event_t*, device_t**)
    status event_native "streampool_event_native"(event_t*, void**)
    status event_is_finished "streampool_event_is_finished"(event_t*, flag*)
    status event_synchronize "streampool_event_synchronize"(event_t*)

    status capture_create "streampool_capture_create"(device_t*, capture_t**)
    status capture_release "streampool_capture_release"(capture_t*)

    status budget_create "streampool_budget_create"(size_t, budget_t**)
    status budget_release "streampool_budget_release"(budget_t*)
    status budget_equal "streampool_budget_equal"(budget_t*, budget_t*, flag*)
    status budget_limit "streampool_budget_limit"(budget_t*, size_t*)
    status budget_set_limit "streampool_budget_set_limit"(budget_t*, size_t)
    status budget_reserved_bytes "streampool_budget_reserved_bytes"(budget_t*, size_t*)

    status all_pools "streampool_all_pools"(pool_t**, size_t, size_t*)
    status pool_create "streampool_pool_create"(device_t*, kind_t, const char*, pool_t**)
    status pool_create_with_budget "streampool_pool_create_with_budget"(
        device_t*, kind_t, budget_t*, const char*, pool_t**)
    status pool_release "streampool_pool_release"(pool_t*)
    status pool_equal "streampool_pool_equal"(pool_t*, pool_t*, flag*)
    status pool_device "streampool_pool_device"(pool_t*, device_t**)
    status pool_kind "streampool_pool_kind"(pool_t*, kind_t*)
    status pool_allocate "streampool_pool_allocate"(pool_t*, size_t, queue_t*, size_t, void**)
    status pool_allocate_sync "streampool_pool_allocate_sync"(pool_t*, size_t, size_t, void**)
    status pool_deallocate "streampool_pool_deallocate"(pool_t*, void*, queue_t*)
    status pool_deallocate_sync "streampool_pool_deallocate_sync"(pool_t*, void*)
    status pool_record_use "streampool_pool_record_use"(pool_t*, void*, queue_t*)
    status pool_set_tag "streampool_pool_set_tag"(pool_t*, void*, const char*)
    status pool_trim_to "streampool_pool_trim_to"(pool_t*, size_t, size_t*)
    status pool_trim "streampool_pool_trim"(pool_t*, size_t*)
    status pool_limit "streampool_pool_limit"(pool_t*, size_t*)
    status pool_set_limit "streampool_pool_set_limit"(pool_t*, size_t)
    status pool_release_threshold "streampool_pool_release_threshold"(pool_t*, size_t*)
    status pool_set_release_threshold "streampool_pool_set_release_threshold"(pool_t*, size_t)
    status pool_max_pending "streampool_pool_max_pending"(pool_t*, size_t*, flag*)
    status pool_set_max_pending "streampool_pool_set_max_pending"(pool_t*, size_t, flag)
    status pool_set_out_of_memory_handler "streampool_pool_set_out_of_memory_handler"(
        pool_t*, handler_t, void*)
    status pool_bring_home "streampool_pool_bring_home"(pool_t*, size_t*)
    status pool_overflow_stats "streampool_pool_overflow_stats"(pool_t*, overflow_stats_t*)
    status pool_stats "streampool_pool_stats"(pool_t*, pool_stats_t*)
    status pool_reset_peaks "streampool_pool_reset_peaks"(pool_t*)
    status pool_pause "streampool_pool_pause"(pool_t*, pause_mode_t)
    status pool_resume "streampool_pool_resume"(pool_t*)
    status pool_is_paused "streampool_pool_is_paused"(pool_t*, flag*)
    status pool_paused_bytes "streampool_pool_paused_bytes"(pool_t*, size_t*)
    status pool_host_copy_bytes "streampool_pool_host_copy_bytes"(pool_t*, size_t*)
    status pool_release_host_copy "streampool_pool_release_host_copy"(pool_t*, size_t*)
    status pool_set_pause_callbacks "streampool_pool_set_pause_callbacks"(
        pool_t*, pause_callback_t, pause_callback_t, void*)
    status pool_snapshot "streampool_pool_snapshot"(pool_t*, detail_t, snapshot_t**)
    status pointer_info "streampool_pointer_info"(
        const void*, pointer_info_t*, device_t**, pool_t**)

    status snapshot_release "streampool_snapshot_release"(snapshot_t*)
    status snapshot_info "streampool_snapshot_info"(snapshot_t*, snapshot_info_t*)
    status snapshot_to_json "streampool_snapshot_to_json"(snapshot_t*, char**)
    status snapshot_to_leak_list "streampool_snapshot_to_leak_list"(snapshot_t*, char**)
    status snapshots_to_prometheus "streampool_snapshots_to_prometheus"(
        snapshot_t**, size_t, char**)

    status export_block "streampool_export_block"(const void*, void*, size_t, size_t*)
    status imported_block_create "streampool_imported_block_create"(
        device_t*, const void*, size_t, imported_block_t**)
    status imported_block_release "streampool_imported_block_release"(imported_block_t*)
    status imported_block_data "streampool_imported_block_data"(imported_block_t*, void**)
    status imported_block_size "streampool_imported_block_size"(imported_block_t*, size_t*)
    status imported_block_device "streampool_imported_block_device"(imported_block_t*, device_t**)
    status imported_block_record_use "streampool_imported_block_record_use"(
        imported_block_t*, queue_t*)
    status legacy_ipc_handle "streampool_legacy_ipc_handle"(const void*, legacy_ipc_handle_t*)

    ctypedef struct stream_t "struct CUstream_st"
    ctypedef struct mem_pool_t "struct CUmemPoolHandle_st"

    # These return a cudaError_t.
    int cuda_mem_pool "streampool_cuda_mem_pool"(mem_pool_t**, pool_t*)
    int cuda_malloc_from_pool_async "streampool_cuda_malloc_from_pool_async"(
        void**, size_t, mem_pool_t*, stream_t*)
    int cuda_free_async "streampool_cuda_free_async"(void*, stream_t*)

cdef extern from "src/c_api/binding.h" nogil:
    ctypedef flag (*check_t "streampool_interrupt_check_t")() noexcept

    void* try_allocate "streampool_binding_try_allocate"(pool_t*, size_t, queue_t*, size_t)
    flag try_deallocate "streampool_binding_try_deallocate"(pool_t*, void*, queue_t*)
    check_t exchange_interrupt_check "streampool_binding_exchange_interrupt_check"(check_t)
    uint64_t pools_opened "streampool_binding_pools_opened"()
