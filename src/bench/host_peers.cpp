// The allocators that streampool is compared with on the host.
#include <gnu/lib-names.h>

#include <memory>

#include "src/bench/peer_support.hpp"
#include "src/bench/workloads.hpp"

namespace streampool::bench {
namespace {

/// One library's malloc and free. They know nothing of queues, so they are safe only on idle ones,
/// as here: this is the floor for a stream-ordered allocator, not a competitor that does the same
/// job.
class MallocPeer {
 public:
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

/// UMF's disjoint pool on its OS provider. Like a malloc, it knows nothing of queues. The calls are
/// declared here, with handles as void*, so that the command builds without UMF's headers.
class UmfPeer {
 public:
  explicit UmfPeer(const SharedLibrary& library)
      : library_(library),
        malloc_(library.find<void*(void*, std::size_t)>("umfPoolMalloc")),
        free_(library.find<int(void*, void*)>("umfPoolFree")) {
    const Handle provider_params = create("umfOsMemoryProviderParams");
    provider_ = create("umfMemoryProvider", ops("umfOsMemoryProviderOps"), provider_params.get());
    const Handle params = create("umfDisjointPoolParams");
    call("umfDisjointPoolParamsSetSlabMinSize", params.get(), 64 * engine::kKiB);
    call("umfDisjointPoolParamsSetMaxPoolableSize", params.get(), 4 * kMiB);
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

}  // namespace

void add_host_peers(const Suite& suite, Testbed& testbed) {
  const auto add_malloc = [&](std::string_view name, const char* library_name) {
    try {
      const MallocPeer peer{SharedLibrary(library_name)};
      add_allocator(name, suite, testbed, [peer](Queues /*queues*/) { return peer; });
    } catch (const Error& error) {
      leave_out(name, error.what());
    }
  };
  add_malloc("jemalloc", "libjemalloc.so.2");
  add_malloc("glibc", LIBC_SO);

  try {
    const SharedLibrary umf("libumf.so.1");
    add_allocator("umf", suite, testbed, [umf](Queues /*queues*/) { return UmfPeer(umf); });
  } catch (const Error& error) {
    leave_out("umf", error.what());
  }
}

}  // namespace streampool::bench
