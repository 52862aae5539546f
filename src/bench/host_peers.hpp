#pragma once

#include <gnu/lib-names.h>

#include <cstddef>

#include "src/bench/peer_support.hpp"

namespace streampool::bench {

/// One library's malloc and free. They know nothing of queues, so they are safe only on idle ones,
/// as here: this is the floor for a stream-ordered allocator, not a competitor that does the same
/// job.
class MallocPeer {
 public:
  static constexpr const char* kGlibc = LIBC_SO;
  static constexpr const char* kJemalloc = "libjemalloc.so.2";

  // Looked up by library, because plain `malloc` is whichever came first, and the compiler may
  // drop a pair of calls to it.
  explicit MallocPeer(const SharedLibrary& library)
      : malloc_(library.find<void*(std::size_t)>("malloc")),
        free_(library.find<void(void*)>("free")) {}

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t /*queue*/) const {
    return require_block(malloc_(bytes), bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t /*queue*/,
                  bool /*crosses_queues*/) const {
    free_(block);
  }

 private:
  void* (*malloc_)(std::size_t);
  void (*free_)(void*);
};

}  // namespace streampool::bench
