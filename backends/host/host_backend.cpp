#include "backends/host/host_backend.hpp"

#include <string>

#include "backends/host/pages.hpp"
#include "backends/host/queues.hpp"
#include "backends/host/slabs.hpp"
#include "pool/failure.hpp"

namespace streampool::host {
namespace {

/// One for the process, since jemalloc has few arenas to give. Never destroyed, so that a pool in
/// a static object can still return its slabs.
Slabs& shared_slabs() {
  static auto* const slabs = new Slabs("libjemalloc.so.2");
  return *slabs;
}

class HostBackend final : public engine::Backend {
 public:
  std::string name() override { return "host"; }
  void* native_context() override { return nullptr; }
  int ordinal() override { return 0; }

  engine::MemoryProvider& memory() override { return slabs_; }
  engine::PageProvider* pages() override { return &pages_; }
  bool prefers_mapping() override { return false; }
  engine::QueueProvider& queues() override { return queues_; }

 private:
  Slabs& slabs_ = shared_slabs();
  Pages pages_;
  Queues queues_;
};

}  // namespace

engine::Probe probe() { return {.device_count = 1, .detail = shared_slabs().description()}; }

std::unique_ptr<engine::Backend> open(int ordinal) {
  if (ordinal != 0) {
    throw engine::Failure(engine::Failure::Cause::kInvalidArgument,
                          "no host device " + std::to_string(ordinal) + ": the only ordinal is 0");
  }
  return std::make_unique<HostBackend>();
}

}  // namespace streampool::host
