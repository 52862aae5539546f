#include "streampool/adapter_support.hpp"

#include "src/api/native_streams.hpp"
#include "src/base/errors.hpp"
#include "src/cuda/promises.hpp"

namespace streampool::detail {
namespace {

NativeStream find_stream(const Pool& pool, CUstream stream) {
  auto* const context =
      static_cast<CUcontext>(Access::state(pool)->device()->unchecked_backend().native_context());
  stream = c_api::effective_stream(stream, context);
  return {c_api::to_handle(stream), c_api::Promises::queue_of(stream, context)};
}

// streams_outlive_pool speaks for the streams of the C calls, not for another library's.
NativeStreams streams_of(const Pool& pool) { return {pool, *Access::state(pool)->device(), false}; }

}  // namespace

[[gnu::flatten]] void* allocate_on_stream(const Pool& pool, std::size_t size, CUstream_st* stream,
                                          std::size_t alignment) try {
  const NativeStream found = find_stream(pool, stream);
  return streams_of(pool).allocate(size, found, alignment);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

[[gnu::flatten]] void deallocate_on_stream(const Pool& pool, void* block, CUstream_st* stream) try {
  if (block == nullptr) return;
  const NativeStream found = find_stream(pool, stream);
  streams_of(pool).deallocate(block, found);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

void log_failed_free(const std::exception& failure) noexcept {
  log_failure("freeing through an adapter", failure);
}

}  // namespace streampool::detail
