#include "backends/level_zero/page_probe.hpp"

#include <cstdint>
#include <memory>
#include <utility>

#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {
namespace {

using Word = std::uint64_t;

constexpr Word kFirstHalf = 0x1122'3344'5566'7788;
constexpr Word kSecondHalf = ~kFirstHalf;

/// Experiments on one physical object of two halves, in addresses with room for it twice.
class MappingProbe {
 public:
  MappingProbe(Context& context, const Device& device, ze_physical_mem_handle_t physical,
               Address base, std::size_t half)
      : context_(context.handle()),
        device_(device),
        physical_(physical),
        base_(base),
        half_(half),
        list_(context.events(), device, context_, std::nullopt) {}

  /// Empty if the driver ran out of memory, which says nothing of what it can do.
  std::optional<MappingAbilities> run() {
    with_whole_mapped([&] {
      write(base_, kFirstHalf);
      write(base_ + half_, kSecondHalf);
    });
    if (lacked_room_ || is_stuck_) return std::nullopt;
    MappingAbilities found{.maps_parts = maps_second_half()};
    // Intel's drivers that ignore the offset also accept a second mapping, which corrupts the
    // first.
    if (found.maps_parts && !is_stuck_) {
      with_whole_mapped([&] { found.maps_twice = maps_again(); });
    }
    const bool is_conclusive = !lacked_room_ && (!is_stuck_ || is_driver_corrupt_);
    return is_conclusive ? std::optional(found) : std::nullopt;
  }

  /// Whether something is still mapped, so that the memory and the addresses must stay.
  [[nodiscard]] bool is_stuck() const { return is_stuck_; }

 private:
  template <typename Action>
  void with_whole_mapped(Action action) {
    if (!map(base_, 2 * half_, 0)) return;
    const ScopeGuard mapping([&] { unmap(base_, 2 * half_); });
    action();
  }

  bool maps_again() {
    const Address again = base_ + 2 * half_;
    const auto before = range_at(base_);
    if (!map_if_able(again, 2 * half_, 0)) return false;
    const ScopeGuard mapping([&] { unmap(again, 2 * half_); });
    // A driver that keeps one address for each physical object has now moved it.
    is_driver_corrupt_ = range_at(base_) != before;
    return !is_driver_corrupt_ && read(again) == kFirstHalf && read(base_) == kFirstHalf;
  }

  bool maps_second_half() {
    if (!map_if_able(base_, half_, half_)) return false;
    const ScopeGuard mapping([&] { unmap(base_, half_); });
    return read(base_) == kSecondHalf;
  }

  bool map(Address address, std::size_t size, std::size_t offset) {
    const ze_result_t result = try_map(context_, address, {physical_, offset, size});
    if (means_no_room(result)) {
      lacked_room_ = true;
      return false;
    }
    ze().map.check(result);
    return make_resident(address, size);
  }

  /// For a mapping that a driver may refuse, with any error.
  bool map_if_able(Address address, std::size_t size, std::size_t offset) {
    const ze_result_t result = try_map(context_, address, {physical_, offset, size});
    if (means_loss(result)) ze().map.check(result);
    lacked_room_ |= means_no_room(result);
    return result == ZE_RESULT_SUCCESS && make_resident(address, size);
  }

  /// If it fails, the mapping is gone.
  bool make_resident(Address address, std::size_t size) {
    ScopeGuard mapping([&] { unmap(address, size); });
    if (!level_zero::make_resident(context_, device_, {address, size})) {
      lacked_room_ = true;
      return false;
    }
    mapping.dismiss();
    return true;
  }

  void unmap(Address address, std::size_t size) {
    // After a failure the list may still be busy.
    const bool is_idle = list_.finish();
    if (is_idle) evict_mapping(context_, device_, {address, size});
    if (is_driver_corrupt_ || !is_idle ||
        !ze().unmap.release(context_, to_pointer(address), size)) {
      is_stuck_ = true;
    }
  }

  [[nodiscard]] std::pair<void*, std::size_t> range_at(Address address) const {
    std::pair<void*, std::size_t> range;
    return ze().get_address_range.is_granted(context_, to_pointer(address), &range.first,
                                             &range.second)
               ? range
               : decltype(range)();
  }

  void write(Address address, Word value) {
    const auto word = std::make_shared<Word>(value);
    list_.copy(address, reinterpret_cast<Address>(word.get()), sizeof(Word), word);
    list_.synchronize();
  }

  Word read(Address address) {
    const auto word = std::make_shared<Word>();
    list_.copy(reinterpret_cast<Address>(word.get()), address, sizeof(Word), word);
    list_.synchronize();
    return *word;
  }

  ze_context_handle_t context_;
  const Device& device_;
  ze_physical_mem_handle_t physical_;
  Address base_;
  std::size_t half_;
  List list_;
  /// The driver lost track of a mapping. To undo anything then may crash it.
  bool is_driver_corrupt_ = false;
  bool is_stuck_ = false;
  bool lacked_room_ = false;
};

/// A driver that has no room for a call still has the call.
template <typename Call>
bool is_offered(const Call& call, ze_result_t result) {
  if (means_missing(result)) return false;
  if (!means_no_room(result)) call.check(result);
  return true;
}

}  // namespace

bool has_virtual_memory(ze_context_handle_t context, const Device& device) {
  std::size_t size = 0;
  const ze_result_t sized = ze().query_page_size.attempt(context, device.handle, 1, &size);
  if (means_missing(sized)) return false;
  ze().query_page_size.check(sized);

  void* start = nullptr;
  const ze_result_t reserved = try_reserve(context, size, 0, &start);
  if (reserved == ZE_RESULT_SUCCESS) ze().unreserve.release(context, start, size);
  if (!is_offered(ze().reserve, reserved)) return false;

  ze_physical_mem_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = size};
  ze_physical_mem_handle_t physical = nullptr;
  const ze_result_t created =
      ze().create_physical.attempt(context, device.handle, &wanted, &physical);
  if (created == ZE_RESULT_SUCCESS) ze().destroy_physical.release(context, physical);
  return is_offered(ze().create_physical, created);
}

std::optional<MappingAbilities> probe_mapping(Context& context, const Device& device) {
  ze_context_handle_t handle = context.handle();
  std::size_t half = 0;
  ze().query_page_size(handle, device.handle, 1, &half);

  if (!context.charges().try_charge(device.ledger, 2 * half)) return std::nullopt;
  ScopeGuard charging([&] { context.charges().refund(device.ledger, 2 * half); });
  const std::optional<Address> base = reserve_addresses(handle, 4 * half, 0);
  if (!base) return std::nullopt;
  ScopeGuard reserving([&] { ze().unreserve(handle, to_pointer(*base), 4 * half); });
  ze_physical_mem_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 2 * half};
  ze_physical_mem_handle_t physical = nullptr;
  if (!ze().create_physical.if_room(handle, device.handle, &wanted, &physical)) return std::nullopt;
  ScopeGuard creating([&] { ze().destroy_physical(handle, physical); });

  MappingProbe probe(context, device, physical, *base, half);
  const ScopeGuard trying([&] {
    if (!probe.is_stuck()) return;
    creating.dismiss();
    reserving.dismiss();
    charging.dismiss();
  });
  return probe.run();
}

}  // namespace streampool::level_zero
