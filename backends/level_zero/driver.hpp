#pragma once

#include <cstdint>
#include <vector>

#include "backends/level_zero/loader.hpp"

namespace streampool::level_zero {

/// Asks for the count, then for the items, each of which starts as `blank`.
template <typename Item, typename Query, typename... Handles>
std::vector<Item> enumerate(const Query& query, Item blank, Handles... handles) {
  std::uint32_t count = 0;
  query(handles..., &count, nullptr);
  std::vector<Item> items(count, blank);
  if (count != 0) query(handles..., &count, items.data());
  items.resize(count);
  return items;
}

/// One driver, and what it has beyond the header's version of the specification.
class Driver {
 public:
  explicit Driver(ze_driver_handle_t handle);

  [[nodiscard]] ze_driver_handle_t handle() const { return handle_; }
  [[nodiscard]] ze_api_version_t version() const { return version_; }
  [[nodiscard]] bool has_version(unsigned major, unsigned minor) const {
    return version_ >= ZE_MAKE_VERSION(major, minor);
  }
  [[nodiscard]] bool relaxes_allocation_limits() const { return relaxes_allocation_limits_; }

  /// It bypasses the loader, so it takes handles from `translate`.
  template <typename Signature>
  [[nodiscard]] Function<Signature> find_extension(const char* name) const {
    void* address = nullptr;
    const bool is_found = ze().get_extension_function.is_granted(handle_, name, &address);
    return {name, is_found ? address : nullptr};
  }

  /// The driver's own handle for one of the loader's.
  template <typename Handle>
  static Handle translate(zel_handle_type_t type, Handle handle) {
    void* translated = nullptr;
    ze().translate_handle.unless_exited(type, handle, &translated);
    return static_cast<Handle>(translated);
  }

  /// False where the driver cannot tell.
  [[nodiscard]] bool is_capturing(ze_command_list_handle_t list) const;

 private:
  ze_driver_handle_t handle_;
  ze_api_version_t version_{};
  bool relaxes_allocation_limits_ = false;
  Function<ze_result_t(ze_command_list_handle_t)> is_capture_enabled_;
};

// Each of these is false where the loader or the driver cannot tell.
bool is_regular(ze_command_list_handle_t list);
bool is_of_other(ze_command_list_handle_t list, ze_context_handle_t context);
bool is_of_other(ze_command_list_handle_t list, ze_device_handle_t device);

}  // namespace streampool::level_zero
