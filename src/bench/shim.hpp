// Another library's CUDA allocator behind a C interface, so that the benchmarks build without it.
// No exception crosses it: the cause of a failure is written to stderr.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>

struct CUstream_st;

#pragma GCC visibility push(default)
extern "C" {

/// Starts the CUDA runtime, so that no timed call has to. False on failure, as for the next.
bool shim_start(int device) noexcept;
/// Makes the allocator, which `shim_close` empties.
bool shim_open() noexcept;
void shim_close() noexcept;
/// Null on failure.
void* shim_allocate(std::size_t size, CUstream_st* stream) noexcept;
void shim_deallocate(void* block, std::size_t size, CUstream_st* stream,
                     bool crosses_streams) noexcept;
}
#pragma GCC visibility pop

namespace streampool::bench {

bool succeeds(auto call) noexcept {
  try {
    call();
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "peer: %s\n", error.what());
    return false;
  }
}

/// Figures taken after a failed free would mean nothing.
void must_succeed(auto call) noexcept {
  if (!succeeds(call)) std::abort();
}

}  // namespace streampool::bench
