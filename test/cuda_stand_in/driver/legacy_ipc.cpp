// A handle holds the Place of a plain allocation.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "test/cuda_stand_in/driver/address_space.hpp"
#include "test/cuda_stand_in/driver/capture.hpp"

namespace streampool::stand_in {
namespace {

struct Opened {
  Address base = 0;
  int references = 0;
};

/// By the exporter and the position in its file.
auto& opened() { return immortal<std::map<std::pair<int, std::size_t>, Opened>>(); }

void get_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  current_context();
  const Region* const region = find_region(address);
  require(region != nullptr && region->kind == Kind::kPlain);
  const std::optional<Place> place = region->storage->share();
  require(place.has_value(), CUDA_ERROR_NOT_SUPPORTED);
  const std::array<std::size_t, 8> words{static_cast<std::size_t>(place->process),
                                         static_cast<std::size_t>(place->file), place->position,
                                         place->size};
  out(handle) = std::bit_cast<CUipcMemHandle>(words);
}

void open_handle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  Context& context = current_context();
  forbid_unsafe_call();
  require(address != nullptr && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  const auto words = std::bit_cast<std::array<std::size_t, 8>>(handle);
  const Place place{static_cast<int>(words[0]), static_cast<int>(words[1]), words[2], words[3]};
  require(place.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  Opened& known = opened()[{place.process, place.position}];
  if (known.references == 0) {
    Region region{.size = place.size,
                  .context = &context,
                  .device = context.device,
                  .storage = std::make_shared<Storage>(place),
                  .addresses = std::make_unique<Reservation>(place.size, kGranule)};
    known.base = region.base = region.addresses->base();
    add_region(std::move(region));
  }
  ++known.references;
  *address = known.base;
}

void close_handle(CUdeviceptr address) {
  current_context();
  forbid_unsafe_call();
  const auto found =
      std::ranges::find(opened(), address, [](const auto& entry) { return entry.second.base; });
  require(address != 0 && found != opened().end());
  if (--found->second.references != 0) return;
  opened().erase(found);
  regions().erase(address);
}

const Exports exports{
    STAND_IN_EXPORT(cuIpcGetMemHandle, 4010, get_handle),
    STAND_IN_EXPORT(cuIpcOpenMemHandle, 11000, open_handle),
    STAND_IN_EXPORT(cuIpcCloseMemHandle, 4010, close_handle),
};

}  // namespace
}  // namespace streampool::stand_in
