#include "backends/cuda/cuda_backend.hpp"

#include <fmt/format.h>

#include <map>
#include <string>

#include "backends/cuda/captures.hpp"
#include "backends/cuda/commands.hpp"
#include "backends/cuda/context.hpp"
#include "backends/cuda/driver.hpp"
#include "backends/cuda/imports.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/pages.hpp"
#include "backends/cuda/peers.hpp"
#include "backends/cuda/sharing.hpp"
#include "backends/cuda/streams.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {
namespace {

/// Its address stands for the family.
constexpr char kPrimaryContexts = 0;

CUcontext to_context(void* context) {
  if (context == nullptr) {
    throw_invalid("the CUDA context is null");
  }
  return static_cast<CUcontext>(context);
}

class CudaBackend final : public engine::Backend {
 public:
  template <typename OrdinalOrContext>
  CudaBackend(const Driver& driver, OrdinalOrContext which) : context_(driver, which) {
    for (const MemoryKind kind :
         {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kWriteCombined, MemoryKind::kShared,
          MemoryKind::kReadOnlyShared}) {
      if (Memory::is_offered(context_, kind)) {
        memories_.try_emplace(kind, context_, kind);
      }
    }
    if (context_.supports(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
      pages_.emplace(context_);
    }
    if (context_.supports(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)) {
      imports_.emplace(context_);
    }
    sharing_.emplace(context_, pages_ ? &*pages_ : nullptr);
  }

  std::string name() override { return context_.device_name(); }
  void* native_context() override { return context_.handle(); }
  int ordinal() override { return context_.ordinal(); }
  const void* family() override {
    return is_primary_ ? static_cast<const void*>(&kPrimaryContexts) : context_.handle();
  }

  engine::MemoryProvider& memory() override { return memories_.at(MemoryKind::kDevice); }
  engine::MemoryProvider* memory_of(MemoryKind kind) override {
    const auto found = memories_.find(kind);
    return found != memories_.end() ? &found->second : nullptr;
  }
  engine::Capabilities capabilities(Reach reach) override { return context_.capabilities(reach); }

  engine::PageProvider* pages() override { return pages_ ? &*pages_ : nullptr; }
  engine::QueueProvider& queues() override { return streams_; }
  engine::CommandProvider* commands() override { return &commands_; }
  engine::ImportProvider* imports() override { return imports_ ? &*imports_ : nullptr; }
  engine::CaptureProvider* captures() override { return &captures_; }
  engine::SharingProvider* sharing() override { return &*sharing_; }

  bool can_access_peer(Backend& owner) override {
    return owner.family() == family() && peers_.can_access(owner.ordinal());
  }
  void set_peer_access(Backend& owner, bool is_enabled) override {
    if (is_enabled) {
      peers_.enable(to_context(owner.native_context()));
    } else {
      peers_.disable(to_context(owner.native_context()));
    }
  }

 private:
  Context context_;
  const bool is_primary_ = context_.is_primary();
  std::map<MemoryKind, Memory> memories_;
  Streams streams_{context_};
  Commands commands_{context_, streams_};
  Peers peers_{context_};
  Captures captures_{context_};
  std::optional<Pages> pages_;
  std::optional<Imports> imports_;
  std::optional<Sharing> sharing_;
};

}  // namespace

engine::Probe probe() {
  try {
    const Driver& driver = Driver::get();
    const int count = count_devices(driver);
    const int version = driver.version();
    return {.device_count = count,
            .detail = fmt::format("driver for CUDA {}.{}{}", version / 1000, version % 1000 / 10,
                                  count == 0 ? ", which finds no device" : "")};
  } catch (const Failure& failure) {
    return {.device_count = 0, .detail = failure.what()};
  }
}

std::unique_ptr<engine::Backend> open(int ordinal) {
  return std::make_unique<CudaBackend>(Driver::get(), ordinal);
}

std::unique_ptr<engine::Backend> wrap(void* context) {
  CUcontext borrowed = to_context(context);
  return std::make_unique<CudaBackend>(Driver::get(), borrowed);
}

std::optional<int> primary_ordinal(void* context) {
  CUcontext borrowed = to_context(context);
  const Context found(Driver::get(), borrowed);
  return found.is_primary() ? std::optional(found.ordinal()) : std::nullopt;
}

std::optional<int> ordinal_with(const engine::DeviceUuid& uuid) {
  const Driver& driver = Driver::get();
  for (int ordinal = 0; ordinal < count_devices(driver); ++ordinal) {
    if (uuid_of(driver, device_at(driver, ordinal)) == uuid) {
      return ordinal;
    }
  }
  return std::nullopt;
}

}  // namespace streampool::cuda
