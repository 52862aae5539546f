#include <fmt/core.h>

#include <cstddef>
#include <string_view>
#include <variant>

#include "src/backend/traits.hpp"
#include "src/base/errors.hpp"
#include "src/base/format_bytes.hpp"
#include "src/base/memory_kind.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/json.hpp"
#include "src/config/effective.hpp"
#include "src/config/text.hpp"
#include "src/config/ur_string.hpp"
#include "src/runtime/device_registry.hpp"

namespace streampool::cli {
namespace {

using config::Effective;
using config::format_size;
using config::Knob;
using config::Origin;
using config::Target;

/// What percentages are taken of.
struct Whole {
  std::size_t bytes = 0;
  std::string description;
};

std::string device_name(const Target& target) {
  return fmt::format("{}:{}", to_string(target.backend), target.ordinal);
}

Whole measure(const Target& target) {
  const auto size_on = [&](Backend backend, int ordinal) {
    return detail::translate_errors(
        [&] { return detail::open_device(backend, ordinal)->memory_size(target.kind); });
  };
  const bool is_pinned = detail::is_host(target.kind);
  if (target.ordinal < backend_info(target.backend).device_count) {
    const detail::BackendTraits& traits = detail::traits_of(target.backend);
    const bool is_machines = traits.is_host_memory || (is_pinned && !traits.is_simulated);
    return {size_on(target.backend, target.ordinal),
            is_machines
                ? "this machine's memory"
                : fmt::format("the {} memory of {}", to_string(target.kind), device_name(target))};
  }
  if (is_pinned) return {size_on(Backend::host, 0), "this machine's memory"};
  return {size_on(Backend::sim, 0),
          fmt::format("the simulated device's memory, as there is no {}", device_name(target))};
}

const Origin* origin_of(const Knob& knob, const Effective& effective) {
  const auto found = effective.origins.find(knob.name);
  return found != effective.origins.end() ? &found->second : nullptr;
}

std::string place_of(const Origin& origin) {
  return origin.source.form == config::Source::Form::kCode ? "argument" : origin.place();
}

Json knob_json(const Knob& knob, const Effective& effective) {
  const auto to_json = [](const auto& datum) { return Json(datum); };
  const Origin* const origin = origin_of(knob, effective);
  return {{"value", std::visit(to_json, knob.get(effective.config).datum)},
          {"source", origin != nullptr ? place_of(*origin) : "default"},
          {"setting", origin != nullptr ? Json(origin->text) : Json()}};
}

void print_knobs_json(const Effective& effective, const std::optional<Whole>& whole) {
  Json json{{"backend", to_string(effective.target.backend)},
            {"device", effective.target.ordinal},
            {"kind", to_string(effective.target.kind)},
            {"percent_of", nullptr}};
  if (whole) json["percent_of"] = {{"bytes", whole->bytes}, {"memory", whole->description}};
  for (const Knob& knob : config::knobs()) {
    json["knobs"][std::string(knob.name)] = knob_json(knob, effective);
  }
  print_json(json);
}

void print_knobs(const Effective& effective, const std::optional<Whole>& whole) {
  fmt::print("A pool of {} memory on {}\n", to_string(effective.target.kind),
             device_name(effective.target));
  if (whole) {
    fmt::print("Percentages are of {}: {}\n", format_bytes(whole->bytes), whole->description);
  }
  fmt::print("\n{:<22}{:<14} {}\n", "knob", "value", "from");
  for (const Knob& knob : config::knobs()) {
    const Origin* const origin = origin_of(knob, effective);
    fmt::print("{:<22}{:<14} {}\n", knob.name, knob.get(effective.config).text,
               origin != nullptr ? place_of(*origin) + ": " + origin->text : "default");
  }
}

void print_ur_json(const config::UrString& given) {
  Json json{{"enable_buffers", given.enable_buffers},
            {"max_pool_size", given.max_pool_size ? Json(*given.max_pool_size) : Json()}};
  const config::UrString whole = given.with_defaults();
  for (std::size_t kind = 0; kind < config::kUrKinds.size(); ++kind) {
    const config::UrLimits& limits = whole.limits[kind];
    json["kinds"][std::string(to_string(config::kUrKinds[kind]))] = {
        {"max_poolable_size", *limits.max_poolable_size},
        {"capacity", *limits.capacity},
        {"slab_min_size", *limits.slab_min_size}};
  }
  json["streampool_conf"] = given.to_knobs();
  print_json(json);
}

void print_ur(const config::UrString& given) {
  constexpr std::string_view kRow = "{:<18}{:<17}{:<10}{}\n";
  fmt::print("In Unified Runtime, with its defaults:\n\nEnableBuffers     {:d}\n",
             given.enable_buffers);
  fmt::print("MaxPoolSize       {}\n\n",
             given.max_pool_size ? format_size(*given.max_pool_size) : "none");
  fmt::print(kRow, "kind", "MaxPoolableSize", "Capacity", "SlabMinSize");
  const config::UrString whole = given.with_defaults();
  for (std::size_t kind = 0; kind < config::kUrKinds.size(); ++kind) {
    const config::UrLimits& limits = whole.limits[kind];
    fmt::print(kRow, to_string(config::kUrKinds[kind]), format_size(*limits.max_poolable_size),
               *limits.capacity, format_size(*limits.slab_min_size));
  }
  fmt::print("\nIn streampool, which changes only what the string gives:\n\nSTREAMPOOL_CONF='{}'\n",
             given.to_knobs());
}

/// Plain text in indented lines.
std::string wrap(std::string_view markdown) {
  constexpr std::size_t kWidth = 80;
  constexpr std::string_view kIndent = "     ";
  std::string plain(markdown);
  std::erase(plain, '`');
  std::string lines;
  std::string line(kIndent);
  for (const std::string_view word : config::split(plain, ' ')) {
    if (line.size() + 1 + word.size() > kWidth) {
      lines.append(line).append("\n");
      line = kIndent;
    }
    line.append(" ").append(word);
  }
  return lines + line + "\n";
}

}  // namespace

std::string knob_help() {
  std::string help = "Knobs, with their defaults:\n";
  for (const Knob& knob : config::knobs()) {
    help += fmt::format("  {}={}\n{}", knob.name, knob.default_text(), wrap(knob.meaning));
  }
  return help +
         "\nSizes are such as 4096, 512M, 1.5GiB or 80%, in powers of 1024; times such as 20ms.\n"
         "A scope picks pools: host.limit=4G, cuda:1.limit=80%, or [shared] in a file.\n"
         "STRING, like knobs in code, beats STREAMPOOL_CONF, which beats the file that\n"
         "STREAMPOOL_CONF_FILE names, which beats UR_L0_USM_ALLOCATOR on Level Zero.";
}

void run_config(const Options& options) {
  if (options.ur_string) {
    (options.json ? print_ur_json : print_ur)(config::parse_ur_string(*options.ur_string));
    return;
  }
  const Target target{.backend = options.backend_or_default(),
                      .ordinal = options.ordinal,
                      .kind = config::parse_kind(config::lower_case(options.kind))};
  // A device is opened only for a percentage.
  std::optional<Whole> whole;
  const Effective effective = config::resolve(target, options.conf, [&] {
    if (!whole) whole = measure(target);
    return whole->bytes;
  });
  config::check_consistency(effective.config.pool);
  (options.json ? print_knobs_json : print_knobs)(effective, whole);
}

}  // namespace streampool::cli
