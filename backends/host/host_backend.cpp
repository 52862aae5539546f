#include "backends/host/host_backend.hpp"

#include <atomic>
#include <string>

#include "backends/host/commands.hpp"
#include "backends/host/pages.hpp"
#include "backends/host/queues.hpp"
#include "backends/host/segments.hpp"
#include "backends/host/types.hpp"

namespace streampool::host {
namespace {

/// One for the process, since jemalloc has few arenas to give. Never destroyed, so that a pool in
/// a static object can still return its segments.
Segments& shared_segments() {
  // Not a static with a guard, which a fork could leave locked.
  static constinit std::atomic<Segments*> segments{nullptr};
  Segments* known = segments;
  if (known != nullptr) return *known;
  auto made = std::make_unique<Segments>("libjemalloc.so.2");
  return segments.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

/// Ordinary memory is as quick to copy as any other.
class Imports final : public engine::ImportProvider {
 public:
  std::size_t granularity() override { return 1; }
  bool import_range(Extent /*range*/) override { return true; }
  void release_range(Extent /*range*/) override {}
};

class HostBackend final : public engine::Backend {
 public:
  std::string name() override { return "host"; }
  int ordinal() override { return 0; }
  const void* family() override { return &segments_; }

  engine::MemoryProvider& memory() override { return segments_; }
  engine::MemoryProvider* memory_of(engine::MemoryKind /*kind*/) override { return &segments_; }
  engine::Capabilities capabilities(engine::Reach /*reach*/) override {
    return {.access = true, .atomic = true, .concurrent = true, .concurrent_atomic = true};
  }
  engine::Contents contents_of(engine::MemoryKind /*kind*/) override {
    return engine::Contents::kOrdinary;
  }

  engine::PageProvider* pages() override { return &pages_; }
  bool prefers_mapping() override { return false; }
  engine::QueueProvider& queues() override { return queues_; }
  engine::CommandProvider* commands() override { return &commands_; }
  engine::ImportProvider* imports() override { return &imports_; }
  engine::SharingProvider* sharing() override { return &pages_; }

 private:
  Segments& segments_ = shared_segments();
  Pages pages_;
  Queues queues_;
  Commands commands_{queues_};
  Imports imports_;
};

}  // namespace

engine::Probe probe() { return {.device_count = 1, .detail = shared_segments().description()}; }

std::unique_ptr<engine::Backend> open(int ordinal) {
  if (ordinal != 0) {
    throw_invalid("no host device {}: the only ordinal is 0", ordinal);
  }
  return std::make_unique<HostBackend>();
}

}  // namespace streampool::host
