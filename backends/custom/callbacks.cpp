#include "backends/custom/callbacks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <initializer_list>

namespace streampool::custom {
namespace {

using Ops = streampool_backend_ops_t;

constexpr unsigned kAllKinds = 2 * STREAMPOOL_OFFERS_READ_ONLY_SHARED - 1;
/// Pools over a program's own memory have the addresses from here on to themselves.
constexpr Address kAddressLimit = Address{1} << 62;

struct Member {
  template <typename Value>
  Member(std::string_view member_name, Value value) : name(member_name), is_set(value != Value{}) {}

  std::string_view name;
  bool is_set;
};

[[noreturn]] void reject(const std::string& cause) { throw_invalid("the backend {}", cause); }

void require(std::initializer_list<Member> members, std::string_view reason) {
  for (const Member& member : members) {
    if (!member.is_set) reject(fmt::format("lacks `{}`, {}", member.name, reason));
  }
}

/// Whether the group is there. Throws if only part of it is.
bool has_group(std::initializer_list<Member> members) {
  const Member* const given = std::ranges::find_if(members, &Member::is_set);
  if (given == members.end()) return false;
  require(members, fmt::format("which must come with `{}`", given->name));
  return true;
}

void add_idle_queues(Ops& ops) {
  constexpr const char* kSuccess = nullptr;
  ops.create_queue = [](void*, void** queue) {
    *queue = new std::byte;  // Only to tell one from another.
    return kSuccess;
  };
  ops.destroy_queue = [](void*, void* queue) {
    delete static_cast<std::byte*>(queue);
    return kSuccess;
  };
  ops.record_event = [](void*, void*, void**) { return kSuccess; };
  ops.destroy_event = ops.await_event = [](void*, void*) { return kSuccess; };
  ops.query_event = [](void*, void*, int* is_finished) {
    *is_finished = 1;
    return kSuccess;
  };
  ops.wait_event = [](void*, void*, void*) { return kSuccess; };
  ops.submit = [](void*, void*, void (*task)(void*), void* argument) {
    task(argument);
    return kSuccess;
  };
}

Ops checked(const Ops& given) {
  // First: the version says how long the struct is.
  if (given.version == 0) reject("has no `version`: set it to STREAMPOOL_BACKEND_VERSION");
  if (given.version > STREAMPOOL_BACKEND_VERSION) {
    reject(fmt::format("is of version {}, newer than this library's {}", given.version,
                       STREAMPOOL_BACKEND_VERSION));
  }
  Ops ops{};
  std::memcpy(&ops, &given, given.version == 1 ? offsetof(Ops, copy) : sizeof(Ops));
  require({{"name", ops.name},
           {"kinds", ops.kinds},
           {"allocate", ops.allocate},
           {"deallocate", ops.deallocate},
           {"memory_info", ops.memory_info}},
          "which is required");
  if (ops.kinds > kAllKinds) reject(fmt::format("has unknown bits in `kinds`, {:#x}", ops.kinds));
  if (ops.ordinal < 0) reject(fmt::format("has a negative `ordinal`, {}", ops.ordinal));

  if (!has_group({{"create_queue", ops.create_queue},
                  {"destroy_queue", ops.destroy_queue},
                  {"record_event", ops.record_event},
                  {"destroy_event", ops.destroy_event},
                  {"query_event", ops.query_event},
                  {"await_event", ops.await_event},
                  {"wait_event", ops.wait_event}})) {
    if (ops.submit != nullptr) reject("has `submit`, but no queues");
    add_idle_queues(ops);
  }
  if (has_group({{"granularity", ops.granularity},
                 {"reserve", ops.reserve},
                 {"unreserve", ops.unreserve},
                 {"create_page", ops.create_page},
                 {"destroy_page", ops.destroy_page},
                 {"map", ops.map},
                 {"unmap", ops.unmap},
                 {"set_access", ops.set_access}})) {
    if ((ops.kinds & STREAMPOOL_OFFERS_DEVICE) == 0) reject("has pages, but no device memory");
    if (!std::has_single_bit(ops.granularity) || ops.granularity > engine::kMinPage) {
      reject(fmt::format("has a `granularity` of {}, which is not a power of two up to 2 MiB",
                         ops.granularity));
    }
  }
  has_group({{"copy", ops.copy}, {"fill", ops.fill}});
  return ops;
}

}  // namespace

Callbacks::Callbacks(const Ops& ops, void* state)
    : ops_(checked(ops)), state_(state), name_(ops_.name) {}

Callbacks::~Callbacks() {
  if (owns_state_ && ops_.release != nullptr) ops_.release(state_);
}

void Callbacks::fail(std::string_view callback_name, std::string_view cause) const {
  throw_driver_failure("`{}` of the backend {} failed: {}", callback_name, name_, cause);
}

void Callbacks::check_addresses(std::string_view callback_name, Extent given,
                                std::size_t alignment) const {
  if (given.address % alignment != 0) {
    fail(callback_name,
         fmt::format("it gave {:#x}, which is not aligned to {} bytes", given.address, alignment));
  }
  if (given.size > engine::less_or_zero(kAddressLimit, given.address)) {
    fail(callback_name,
         fmt::format("it gave {:#x}, and addresses must be below 2^62", given.address));
  }
}

}  // namespace streampool::custom
