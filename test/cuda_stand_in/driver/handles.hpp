#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "test/cuda_stand_in/driver/driver.hpp"

namespace streampool::stand_in {

template <typename Handle>
inline std::size_t live_handles = 0;

/// The live objects of one type. Like the driver, it hands out the value freed last first.
template <typename Handle, typename Object>
class Handles {
 public:
  static Handle add(std::shared_ptr<Object> object) {
    if (self().unused_.empty()) {
      // Clear of the special stream handles, and of other types' values.
      self().unused_.push_back(std::bit_cast<Handle>(0x10000 + 16 * unique_number()));
    }
    Handle handle = self().unused_.back();
    self().unused_.pop_back();
    self().objects_.emplace(handle, std::move(object));
    ++live_handles<Handle>;
    return handle;
  }

  static std::shared_ptr<Object> get(Handle handle,
                                     CUresult if_unknown = CUDA_ERROR_INVALID_HANDLE) {
    const auto found = self().objects_.find(handle);
    require(found != self().objects_.end(), if_unknown);
    return found->second;
  }

  static void remove(Handle handle, CUresult if_unknown = CUDA_ERROR_INVALID_HANDLE) {
    require(self().objects_.erase(handle) == 1, if_unknown);
    --live_handles<Handle>;
    self().unused_.push_back(handle);
  }

 private:
  static Handles& self() { return immortal<Handles>(); }

  std::map<Handle, std::shared_ptr<Object>> objects_;
  std::vector<Handle> unused_;
};

}  // namespace streampool::stand_in
