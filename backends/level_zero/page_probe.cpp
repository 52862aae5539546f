#include "backends/level_zero/page_probe.hpp"

#include <cstdint>
#include <utility>

#include "pool/undo.hpp"

namespace streampool::level_zero {
namespace {

using engine::Address;
using engine::Undo;
using Word = std::uint64_t;

constexpr Word kFirstHalf = 0x1122'3344'5566'7788;
constexpr Word kSecondHalf = ~kFirstHalf;

/// Experiments on one physical object of two halves, in addresses with room for it twice.
class Trial {
 public:
  Trial(Context& context, const Device& device, ze_physical_mem_handle_t physical, Address base,
        std::size_t half)
      : context_(context.handle()),
        device_(device),
        physical_(physical),
        base_(base),
        half_(half),
        list_(context.events(), device, context_, std::nullopt) {}

  std::optional<MappingAbilities> run() {
    if (!map(base_, 2 * half_, 0)) return std::nullopt;
    MappingAbilities found;
    {
      const Undo mapping([&] { unmap(base_, 2 * half_); });
      write(base_, kFirstHalf);
      write(base_ + half_, kSecondHalf);
      found.maps_twice = maps_again();
    }
    found.maps_parts = !is_confused_ && maps_second_half();
    return found;
  }

  /// Whether the driver lost track of a mapping. To undo anything then may crash it.
  [[nodiscard]] bool is_confused() const { return is_confused_; }

 private:
  bool maps_again() {
    const Address again = base_ + 2 * half_;
    const auto before = range_at(base_);
    if (!map(again, 2 * half_, 0)) return false;
    const Undo mapping([&] { unmap(again, 2 * half_); });
    // A driver that keeps one address for each physical object has now moved it.
    is_confused_ = range_at(base_) != before;
    return !is_confused_ && read(again) == kFirstHalf && read(base_) == kFirstHalf;
  }

  bool maps_second_half() {
    if (!map(base_, half_, half_)) return false;
    const Undo mapping([&] { unmap(base_, half_); });
    return read(base_) == kSecondHalf;
  }

  bool map(Address address, std::size_t size, std::size_t offset) {
    if (ze().map.attempt(context_, to_pointer(address), size, physical_, offset,
                         ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE) != ZE_RESULT_SUCCESS) {
      return false;
    }
    Undo mapping([&] { unmap(address, size); });
    if (!ze().make_resident.if_room(context_, device_.handle, to_pointer(address), size)) {
      return false;
    }
    mapping.keep();
    return true;
  }

  void unmap(Address address, std::size_t size) const {
    if (!is_confused_) ze().unmap(context_, to_pointer(address), size);
  }

  [[nodiscard]] std::pair<void*, std::size_t> range_at(Address address) const {
    std::pair<void*, std::size_t> range;
    ze().get_address_range.attempt(context_, to_pointer(address), &range.first, &range.second);
    return range;
  }

  void write(Address address, const Word& word) {
    list_.copy(address, reinterpret_cast<Address>(&word), sizeof(word));
    list_.synchronize();
  }

  Word read(Address address) {
    Word word = 0;
    list_.copy(reinterpret_cast<Address>(&word), address, sizeof(word));
    list_.synchronize();
    return word;
  }

  ze_context_handle_t context_;
  const Device& device_;
  ze_physical_mem_handle_t physical_;
  Address base_;
  std::size_t half_;
  List list_;
  bool is_confused_ = false;
};

}  // namespace

std::optional<MappingAbilities> probe_mapping(Context& context, const Device& device) {
  ze_context_handle_t handle = context.handle();
  std::size_t half = 0;
  ze().query_page_size(handle, device.handle, 1, &half);

  if (!device.ledger.try_charge(2 * half)) return std::nullopt;
  Undo charging([&] { device.ledger.refund(2 * half); });
  const std::optional<Address> base = reserve_addresses(handle, 4 * half, 0);
  if (!base) return std::nullopt;
  Undo reserving([&] { ze().unreserve(handle, to_pointer(*base), 4 * half); });
  ze_physical_mem_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 2 * half};
  ze_physical_mem_handle_t physical = nullptr;
  if (!ze().create_physical.if_room(handle, device.handle, &wanted, &physical)) return std::nullopt;
  Undo creating([&] { ze().destroy_physical(handle, physical); });

  Trial trial(context, device, physical, *base, half);
  const std::optional<MappingAbilities> found = trial.run();
  if (trial.is_confused()) {
    creating.keep();
    reserving.keep();
    charging.keep();
  }
  return found;
}

}  // namespace streampool::level_zero
