#include "src/config/effective.hpp"

#include <algorithm>
#include <vector>

#include "src/backend/traits.hpp"
#include "src/config/sources.hpp"

namespace streampool::config {
namespace {

constexpr std::string_view kPooling = "pooling";
constexpr std::string_view kMaxPoolableSize = "max_poolable_size";

bool promises_read_only(const std::vector<Setting>& code) {
  Config config;
  for (const Setting& setting : code) {
    if (setting.knob->name == "read_only") setting.knob->set(config, setting.value, {});
  }
  return config.read_only;
}

/// Blocks of one driver allocation would not be independent of each other.
bool is_unpooled_by_default(const Target& target) {
  return (target.moves_shared_memory_whole ||
          detail::traits_of(target.backend).moves_shared_memory_whole) &&
         (target.kind == MemoryKind::shared || target.kind == MemoryKind::read_only_shared);
}

void apply(const Setting& setting, const MemorySize& whole, Effective& effective) {
  const std::string_view name = setting.knob->name;
  if (!setting.scope.covers(effective.target)) return;
  const bool is_for_device_memory = name == "mapping" || name == "overflow";
  if (is_for_device_memory && effective.target.kind != MemoryKind::device) return;
  Config& config = effective.config;
  setting.knob->set(config, setting.value, whole);
  effective.origins[name] = setting.origin;
  // Turning pooling on undoes either way of turning it off, and leaves any other size alone.
  if (name == kPooling && config.pooling && config.pool.max_poolable_size == 0) {
    config.pool.max_poolable_size = engine::kUnlimited;
    effective.origins[kMaxPoolableSize] = setting.origin;
  }
}

void reconcile_pooling(Effective& effective) {
  auto& [target, config, origins] = effective;
  if (!config.pooling) {
    config.pool.max_poolable_size = 0;
    origins[kMaxPoolableSize] = origins.at(kPooling);
  } else if (config.pool.max_poolable_size == 0) {
    config.pooling = false;
    if (origins.contains(kMaxPoolableSize)) origins[kPooling] = origins.at(kMaxPoolableSize);
  }
}

}  // namespace

Effective resolve(Target target, std::string_view code, const MemorySize& whole) {
  std::vector<std::vector<Setting>> sources = read_environment(target.backend);
  sources.push_back(parse_settings(code, {}));
  if (target.kind == MemoryKind::shared && promises_read_only(sources.back())) {
    target.kind = MemoryKind::read_only_shared;
  }
  Effective effective{.target = target};
  if (is_unpooled_by_default(target)) effective.config.pool.max_poolable_size = 0;
  for (std::vector<Setting>& settings : sources) {
    std::ranges::stable_sort(settings, {},
                             [](const Setting& setting) { return setting.scope.specificity(); });
    for (const Setting& setting : settings) apply(setting, whole, effective);
  }
  reconcile_pooling(effective);
  return effective;
}

}  // namespace streampool::config
