#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "src/bench/peer_support.hpp"

namespace streampool::bench {

/// UMF's disjoint pool on its OS provider. Like a malloc, it knows nothing of queues. The calls are
/// declared here, with handles as void*, so that the command builds without UMF's headers.
class UmfPeer {
 public:
  static constexpr const char* kLibrary = "libumf.so.1";

  explicit UmfPeer(const SharedLibrary& library)
      : library_(library),
        malloc_(library.find<void*(void*, std::size_t)>("umfPoolMalloc")),
        free_(library.find<int(void*, void*)>("umfPoolFree")) {
    constexpr std::size_t kKiB = 1024;
    const Handle provider_params = create("umfOsMemoryProviderParams");
    provider_ = create("umfMemoryProvider", ops("umfOsMemoryProviderOps"), provider_params.get());
    const Handle params = create("umfDisjointPoolParams");
    call("umfDisjointPoolParamsSetSlabMinSize", params.get(), 64 * kKiB);
    call("umfDisjointPoolParamsSetMaxPoolableSize", params.get(), 4096 * kKiB);
    call("umfDisjointPoolParamsSetCapacity", params.get(), std::size_t{4});
    call("umfDisjointPoolParamsSetMinBucketSize", params.get(), std::size_t{64});
    pool_ = create("umfPool", ops("umfDisjointPoolOps"), provider_.get(), params.get(),
                   /*flags=*/0U);
  }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t /*queue*/) const {
    return require_block(malloc_(pool_.get(), bytes), bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t /*queue*/,
                  bool /*crosses_queues*/) const {
    free_(pool_.get(), block);
  }

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  template <typename... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    if (const int result = library_.find<int(Arguments...)>(name.c_str())(arguments...)) {
      throw Error(ErrorCode::driver, name + " gave umf_result_t " + std::to_string(result));
    }
  }

  /// Through NOUNCreate, and in the end NOUNDestroy.
  [[nodiscard]] Handle create(const std::string& noun, auto... arguments) const {
    auto* const destroy = library_.find<int(void*)>((noun + "Destroy").c_str());
    void* handle = nullptr;
    call(noun + "Create", arguments..., &handle);
    return {handle, destroy};
  }

  [[nodiscard]] const void* ops(const char* name) const {
    return library_.find<const void*()>(name)();
  }

  SharedLibrary library_;
  void* (*malloc_)(void*, std::size_t);
  int (*free_)(void*, void*);
  Handle provider_{nullptr, nullptr};
  Handle pool_{nullptr, nullptr};
};

}  // namespace streampool::bench
