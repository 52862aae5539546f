#include "src/config/scope.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <vector>

#include "src/backend/traits.hpp"
#include "src/base/errors.hpp"
#include "src/base/memory_kind.hpp"
#include "src/config/text.hpp"
#include "src/config/values.hpp"

namespace streampool::config {
namespace {

using detail::kBackends;
using detail::reject_argument;

constexpr std::array kKinds{MemoryKind::device, MemoryKind::host, MemoryKind::write_combined,
                            MemoryKind::shared, MemoryKind::read_only_shared};
static_assert(kKinds.size() == detail::kKindCount);

template <typename Enum, std::size_t kCount>
std::optional<Enum> find_named(const std::array<Enum, kCount>& values, std::string_view name) {
  for (const Enum value : values) {
    if (to_string(value) == name) return value;
  }
  return std::nullopt;
}

template <typename... Lists>
std::vector<std::string_view> names_of(const Lists&... lists) {
  std::vector<std::string_view> names;
  (std::ranges::for_each(lists, [&](auto value) { names.push_back(to_string(value)); }), ...);
  return names;
}

template <typename Field>
void narrow(std::optional<Field>& field, Field value) {
  if (field && field != value) reject_argument("the scope names two kinds, or two devices");
  field = value;
}

void narrow_to_device(Scope& scope, std::string_view backend_name, std::string_view number) {
  const std::optional<Backend> backend = find_named(kBackends, backend_name);
  if (!backend || number.empty() || !std::ranges::all_of(number, is_digit)) {
    reject_argument("a device is a backend and a number, such as cuda:1 or level_zero:0");
  }
  const std::size_t ordinal = parse_count(number);
  if (ordinal > std::numeric_limits<int>::max()) reject_argument("there is no such device");
  narrow(scope.backend, *backend);
  narrow(scope.ordinal, static_cast<int>(ordinal));
}

// `host` alone is the kind. The backend of that name is `host:0`.
void narrow_by(Scope& scope, std::string_view name) {
  if (const std::size_t colon = name.find(':'); colon != std::string_view::npos) {
    narrow_to_device(scope, trim(name.substr(0, colon)), trim(name.substr(colon + 1)));
  } else if (const std::optional<MemoryKind> kind = find_named(kKinds, name)) {
    narrow(scope.kind, *kind);
  } else if (const std::optional<Backend> backend = find_named(kBackends, name)) {
    narrow(scope.backend, *backend);
  } else if (name != "all") {
    std::vector<std::string_view> names = names_of(kKinds, kBackends);
    names.emplace_back("all");
    reject_unknown("scope", name, names);
  }
}

}  // namespace

Scope Scope::narrowed(std::string_view names) const {
  Scope scope = *this;
  for (const std::string_view name : split(names, '.')) narrow_by(scope, name);
  if (scope.ordinal && scope.kind && detail::is_host(*scope.kind)) {
    reject_argument("pinned memory belongs to no one device: leave out the device's number");
  }
  return scope;
}

bool Scope::covers(const Target& target) const {
  const bool is_pinned = detail::is_host(target.kind);
  return (!backend || backend == target.backend) &&
         (!ordinal || (ordinal == target.ordinal && !is_pinned)) &&
         (!kind || kind == target.kind || (kind == MemoryKind::host && is_pinned));
}

int Scope::specificity() const {
  // `host` is broader than other kinds, since it covers `write_combined` too.
  return (ordinal ? 8 : 0) + (kind && kind != MemoryKind::host ? 4 : 0) + (kind ? 2 : 0) +
         (backend ? 1 : 0);
}

MemoryKind parse_kind(std::string_view name) {
  const std::optional<MemoryKind> kind = find_named(kKinds, name);
  if (!kind) reject_unknown("kind", name, names_of(kKinds));
  return *kind;
}

}  // namespace streampool::config
