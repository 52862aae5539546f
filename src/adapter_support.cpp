#include "streampool/adapter_support.hpp"

#include "src/access.hpp"
#include "src/c_api/promises.hpp"
#include "src/errors.hpp"
#include "src/pool_state.hpp"
#include "src/raw_streams.hpp"

namespace streampool::detail {
namespace {

using c_api::Promises;
using c_api::to_handle;

CUcontext context_of(const Pool& pool) {
  return static_cast<CUcontext>(
      Access::state(pool)->device()->unchecked_backend().native_context());
}

// streams_outlive_pool speaks for the streams of the C calls, not for another library's.
RawStreams raw_streams(const Pool& pool) {
  const PoolState& state = *Access::state(pool);
  return {state.device()->engine(), state.engine(), false};
}

}  // namespace

void* allocate_on_stream(const Pool& pool, std::size_t size, CUstream_st* stream,
                         std::size_t alignment) {
  CUcontext context = context_of(pool);
  CUstream meant = c_api::as_meant(stream, context);
  if (const auto* const promise = Promises::find(Promises::key_of(meant, context))) {
    return pool.allocate(size, promise->queue, alignment);
  }
  return translate_errors(
      [&] { return raw_streams(pool).allocate(size, to_handle(meant), alignment); });
}

void deallocate_on_stream(const Pool& pool, void* block, CUstream_st* stream) {
  if (block == nullptr) return;
  CUcontext context = context_of(pool);
  CUstream meant = c_api::as_meant(stream, context);
  if (const auto* const promise = Promises::find(Promises::key_of(meant, context))) {
    return pool.deallocate(block, promise->queue);
  }
  if (Access::state(pool)->device()->is_inherited()) return;
  translate_errors([&] { raw_streams(pool).deallocate(block, to_handle(meant)); });
}

void log_failed_free(const std::exception& failure) noexcept {
  log_failure("freeing through an adapter", failure);
}

}  // namespace streampool::detail
