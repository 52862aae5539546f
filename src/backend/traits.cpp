#include "src/backend/traits.hpp"

#include "backends/cuda/cuda_backend.hpp"
#include "backends/host/host_backend.hpp"
#include "backends/level_zero/level_zero_backend.hpp"
#include "backends/sim/sim_backend.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {
namespace {

std::optional<int> primary_cuda_ordinal(void* context, void* device) {
  if (device != nullptr) reject_argument("a CUDA context has its own device: give none");
  return context != nullptr ? cuda::primary_ordinal(context) : std::nullopt;
}

engine::Probe probe_custom() {
  return {.detail = "a custom device is made from a program's own callbacks"};
}

std::unique_ptr<engine::Backend> open_custom(int /*ordinal*/) {
  reject_argument(probe_custom().detail + ", not opened by number");
}

constexpr std::array<BackendTraits, kBackends.size()> kTraits{{
    {.name = "cuda",
     .probe = cuda::probe,
     .open = cuda::open,
     .wrap = [](void* context, void* /*device*/) { return cuda::wrap(context); },
     .ordinal_of_handles = primary_cuda_ordinal,
     .ordinal_of_uuid = cuda::ordinal_with,
     .has_driver = true,
     .copies_between_families = true,
     .has_legacy_ipc = true},
    {.name = "level_zero",
     .probe = level_zero::probe,
     .open = level_zero::open,
     .wrap = level_zero::wrap,
     .has_driver = true,
     .reads_ur_variables = true,
     .moves_shared_memory_whole = true},
    {.name = "host", .probe = host::probe, .open = host::open, .is_host_memory = true},
    {.name = "sim",
     .probe = sim::probe,
     .open = sim::open,
     .has_driver = true,
     .is_simulated = true},
    {.name = "custom", .probe = probe_custom, .open = open_custom, .is_program_defined = true},
}};

}  // namespace

const BackendTraits& traits_of(Backend backend) { return row_for("backend", backend, kTraits); }

void Drivers::reject(Backend backend) {
  throw_error(ErrorCode::unavailable,
              "the parent process started the {} driver, so a forked child cannot use "
              "it: fork before the first use, or start a new program",
              to_string(backend));
}

}  // namespace streampool::detail

std::string_view streampool::to_string(Backend backend) { return detail::traits_of(backend).name; }
