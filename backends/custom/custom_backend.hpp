// A device that a program supplies through streampool/backend.h.
#pragma once

#include <map>
#include <string>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/commands.hpp"
#include "backends/custom/memory.hpp"
#include "backends/custom/pages.hpp"
#include "backends/custom/queues.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

/// Each is a family of its own.
class CustomBackend final : public engine::Backend {
 public:
  CustomBackend(const streampool_backend_ops_t& ops, void* state);

  Callbacks& callbacks() { return callbacks_; }

  std::string name() override { return callbacks_.name(); }
  void* native_context() override { return callbacks_.state(); }
  int ordinal() override { return callbacks_.ops().ordinal; }

  /// With no device memory, the first kind on offer.
  engine::MemoryProvider& memory() override { return memories_.begin()->second; }
  engine::MemoryProvider* memory_of(MemoryKind kind) override;
  engine::Capabilities capabilities(Reach reach) override;
  bool moves_shared_memory_whole() override {
    return callbacks_.ops().moves_shared_memory_whole != 0;
  }

  engine::PageProvider* pages() override {
    return callbacks_.ops().map != nullptr ? &pages_ : nullptr;
  }
  engine::QueueProvider& queues() override { return queues_; }
  engine::CommandProvider* commands() override {
    return callbacks_.ops().copy != nullptr ? &commands_ : nullptr;
  }

 private:
  Callbacks callbacks_;  // First, so that it releases the state last.
  std::map<MemoryKind, Memory> memories_;
  Pages pages_{callbacks_};
  Queues queues_{callbacks_};
  Commands commands_{callbacks_};
};

}  // namespace streampool::custom
