// The Unified Memory Framework, 1.0 or later: its pool API on this engine, and this engine on its
// memory providers. A program that includes this file links UMF itself.
#pragma once

#include <umf/memory_pool_ops.h>
#include <umf/memory_provider.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <tuple>

#include "streampool/backend.h"
#include "streampool/device.hpp"
#include "streampool/error.hpp"
#include "streampool/memory.hpp"
#include "streampool/pool.hpp"

namespace streampool::umf {

/// What a provider does not tell of its memory.
struct MemoryDescription {
  /// Say `device` if the host cannot touch it.
  MemoryKind kind = MemoryKind::host;
  /// The most that one block may have, and what percentages are of. 0 is the machine's memory.
  std::size_t total_bytes = 0;
};

/// The `params` of umfPoolCreate, which may be null for these defaults.
struct PoolParams {
  std::string knobs;
  MemoryDescription memory;
};

/// A device with the provider's memory. It has no queues, so all work counts as finished at once.
/// The provider must outlive its handles and blocks.
inline Device make_device(umf_memory_provider_handle_t provider, MemoryDescription memory = {});

/// For umfPoolCreate.
inline const umf_memory_pool_ops_t* pool_ops();

/// The cause of this thread's last failure in such a pool, its creation included.
inline const char* last_error();

namespace detail {

/// Of a fixed size, so that a lack of memory can be noted too.
using Message = std::array<char, 1024>;

struct ThreadErrors {
  umf_result_t allocation = UMF_RESULT_SUCCESS;
  umf_result_t provider = UMF_RESULT_SUCCESS;
  Message message{};
  Message provider_message{};
};
inline constinit thread_local ThreadErrors errors;

/// A device's state.
class Provider {
 public:
  Provider(umf_memory_provider_handle_t handle, std::size_t total_bytes)
      : handle_(handle), total_bytes_(total_bytes) {}

  static Provider& of(void* state) { return *static_cast<Provider*>(state); }

  const char* allocate(std::size_t size, void** memory) {
    const std::lock_guard lock(mutex_);
    if (handle_ == nullptr) return "its UMF pool has been destroyed";
    const umf_result_t result = umfMemoryProviderAlloc(handle_, size, default_alignment, memory);
    errors.provider = result;
    if (result == UMF_RESULT_SUCCESS) {
      taken_bytes_ += size;
      return nullptr;
    }
    *memory = nullptr;
    // The second is how the OS and Level Zero providers, among others, run out.
    const bool has_run_out = result == UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY ||
                             result == UMF_RESULT_ERROR_MEMORY_PROVIDER_SPECIFIC;
    return has_run_out ? nullptr : describe(result);
  }

  const char* deallocate(void* memory, std::size_t size) {
    const std::lock_guard lock(mutex_);
    if (handle_ == nullptr) return "its UMF pool has been destroyed";
    errors.provider = umfMemoryProviderFree(handle_, memory, size);
    if (errors.provider != UMF_RESULT_SUCCESS) return describe(errors.provider);
    taken_bytes_ -= size;
    return nullptr;
  }

  const char* memory_info(std::size_t* free_bytes, std::size_t* total_bytes) {
    const std::lock_guard lock(mutex_);
    *free_bytes = total_bytes_ - std::min(taken_bytes_, total_bytes_);
    *total_bytes = total_bytes_;
    return nullptr;
  }

  /// UMF destroys a pool's provider, whatever handles the program has from `all_pools`.
  void detach() {
    const std::lock_guard lock(mutex_);
    handle_ = nullptr;
  }

 private:
  static const char* describe(umf_result_t result) {
    Message& message = errors.provider_message;
    std::snprintf(message.data(), message.size(), "the provider gave umf_result_t %d", result);
    return message.data();
  }

  std::mutex mutex_;
  umf_memory_provider_handle_t handle_;
  const std::size_t total_bytes_;
  std::size_t taken_bytes_ = 0;
};

/// Runs `call`, and turns an exception into a result: the provider's own, if that was the cause.
template <typename Call>
umf_result_t to_result(Call call,
                       umf_result_t for_bad_argument = UMF_RESULT_ERROR_INVALID_ARGUMENT) noexcept {
  const auto note = [](const std::exception& failure, umf_result_t result) {
    std::snprintf(errors.message.data(), errors.message.size(), "%s", failure.what());
    return errors.provider != UMF_RESULT_SUCCESS ? errors.provider : result;
  };
  errors.provider = UMF_RESULT_SUCCESS;
  try {
    call();
    return UMF_RESULT_SUCCESS;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::invalid_argument) return note(error, for_bad_argument);
    if (error.code() == ErrorCode::unsupported) return note(error, UMF_RESULT_ERROR_NOT_SUPPORTED);
    return note(error, error.code() == ErrorCode::invalid_pointer
                           ? UMF_RESULT_ERROR_INVALID_ARGUMENT
                           : UMF_RESULT_ERROR_UNKNOWN);
  } catch (const std::bad_alloc& failure) {
    return note(failure, UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY);
  } catch (const std::exception& failure) {
    return note(failure, UMF_RESULT_ERROR_UNKNOWN);
  }
}

/// The same for a call that gives a block. Its only argument that can be bad is an alignment.
template <typename Call>
void* to_block(Call call) noexcept {
  void* block = nullptr;
  const umf_result_t result =
      to_result([&] { block = call(); }, UMF_RESULT_ERROR_INVALID_ALIGNMENT);
  if (block == nullptr) errors.allocation = result;
  return block;
}

inline Pool& pool_of(void* state) { return *static_cast<Pool*>(state); }

inline void check_host_access(const Pool& pool) {
  if (pool.kind() == MemoryKind::device) {
    throw Error(ErrorCode::unsupported, "calloc and realloc need memory that the host can touch");
  }
}

inline std::size_t size_of(const Pool& pool, const void* block) {
  if (block == nullptr) return 0;
  const std::optional<PointerInfo> info = pointer_info(block);
  if (!info || info->base != block || info->pool != pool) {
    throw Error(ErrorCode::invalid_pointer, "the pointer is not a live block of this pool");
  }
  return info->size;
}

inline void* allocate_zeros(const Pool& pool, std::size_t count, std::size_t size) {
  check_host_access(pool);
  if (size != 0 && count > SIZE_MAX / size) throw OutOfMemory("out of memory: the size overflows");
  void* const block = pool.allocate_sync(count * size);
  return block != nullptr ? std::memset(block, 0, count * size) : nullptr;
}

inline void* reallocate(const Pool& pool, void* block, std::size_t size) {
  check_host_access(pool);
  const std::size_t old_size = size_of(pool, block);
  if (size <= old_size && size > old_size / 2) return block;
  void* const moved = pool.allocate_sync(size);
  if (moved != nullptr && block != nullptr) std::memcpy(moved, block, std::min(size, old_size));
  pool.deallocate_sync(block);
  return moved;
}

/// As with UMF's own pools, the blocks that are left go with the pool.
inline umf_result_t finalize(void* state) noexcept {
  const std::unique_ptr<Pool> pool(&pool_of(state));
  const umf_result_t result = to_result([&] {
    for (const BlockInfo& block : pool->snapshot().blocks) {
      if (block.state == BlockState::live) pool->deallocate_sync(block.address);
    }
    pool->trim();
  });
  Provider::of(pool->device().native()).detach();
  return result;
}

inline umf_memory_pool_ops_t make_pool_ops() {
  umf_memory_pool_ops_t ops{};
  ops.version = UMF_POOL_OPS_VERSION_CURRENT;
  ops.initialize = [](umf_memory_provider_handle_t provider, const void* params, void** pool) {
    return to_result([&] {
      const auto given = params != nullptr ? *static_cast<const PoolParams*>(params) : PoolParams();
      *pool = new Pool(make_device(provider, given.memory), given.memory.kind, given.knobs);
    });
  };
  ops.finalize = finalize;
  ops.malloc = [](void* pool, std::size_t size) {
    return to_block([&] { return pool_of(pool).allocate_sync(size); });
  };
  ops.calloc = [](void* pool, std::size_t count, std::size_t size) {
    return to_block([&] { return allocate_zeros(pool_of(pool), count, size); });
  };
  ops.realloc = [](void* pool, void* block, std::size_t size) {
    return to_block([&] { return reallocate(pool_of(pool), block, size); });
  };
  ops.aligned_malloc = [](void* pool, std::size_t size, std::size_t alignment) {
    return to_block([&] {
      return pool_of(pool).allocate_sync(size, alignment != 0 ? alignment : default_alignment);
    });
  };
  ops.malloc_usable_size = [](void* pool, const void* block, std::size_t* size) {
    if (size == nullptr) return UMF_RESULT_ERROR_INVALID_ARGUMENT;
    return to_result([&] { *size = size_of(pool_of(pool), block); });
  };
  ops.free = [](void* pool, void* block) {
    return to_result([&] { pool_of(pool).deallocate_sync(block); });
  };
  ops.get_last_allocation_error = [](void*) { return errors.allocation; };
  ops.get_name = [](void*, const char** name) {
    if (name == nullptr) return UMF_RESULT_ERROR_INVALID_ARGUMENT;
    *name = "streampool";
    return UMF_RESULT_SUCCESS;
  };
  // `ext_ctl` is optional, but UMF 1.0 calls it unchecked if UMF_CONF has a default for this name.
#if UMF_POOL_OPS_VERSION_CURRENT >= UMF_MAKE_VERSION(1, 1)
  ops.ext_ctl = [](auto...) { return UMF_RESULT_ERROR_INVALID_CTL_PATH; };
  ops.ext_trim_memory = [](void* pool, std::size_t kept_bytes) {
    return to_result([&] { pool_of(pool).trim_to(kept_bytes); });
  };
#else
  ops.ext_ctl = [](auto...) { return UMF_RESULT_ERROR_NOT_SUPPORTED; };
#endif
  return ops;
}

}  // namespace detail

inline Device make_device(umf_memory_provider_handle_t provider, MemoryDescription memory) {
  using detail::Provider;
  const char* name = nullptr;
  if (provider == nullptr || umfMemoryProviderGetName(provider, &name) != UMF_RESULT_SUCCESS) {
    throw Error(ErrorCode::invalid_argument, "the UMF provider is null, or gives no name");
  }
  to_string(memory.kind);  // It throws for a value that is no kind.
  if (memory.total_bytes == 0) {
    memory.total_bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  }
  streampool_backend_ops_t ops{};
  ops.version = STREAMPOOL_BACKEND_VERSION;
  ops.kinds = 1U << static_cast<unsigned>(memory.kind);
  ops.name = name;
  ops.release = [](void* state) { delete &Provider::of(state); };
  ops.allocate = [](void* state, int, std::size_t size, void** block) {
    return Provider::of(state).allocate(size, block);
  };
  ops.deallocate = [](void* state, int, void* block, std::size_t size) {
    return Provider::of(state).deallocate(block, size);
  };
  ops.memory_info = [](void* state, int, std::size_t* free_bytes, std::size_t* total_bytes) {
    return Provider::of(state).memory_info(free_bytes, total_bytes);
  };
  auto state = std::make_unique<Provider>(provider, memory.total_bytes);
  Device device = Device::custom(ops, state.get());
  std::ignore = state.release();
  return device;
}

inline const umf_memory_pool_ops_t* pool_ops() {
  static const umf_memory_pool_ops_t ops = detail::make_pool_ops();
  return &ops;
}

inline const char* last_error() { return detail::errors.message.data(); }

}  // namespace streampool::umf
