// Lets a test use the C API's results as values.
#pragma once

#include <functional>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <vector>

#include "streampool/streampool.h"

namespace streampool::test {

inline void must(int status) {
  if (status != 0) throw std::runtime_error(streampool_last_error());
}

/// Calls a function, and gives the result that it puts in its last argument.
template <typename... Parameters, typename... Arguments>
auto get(streampool_status_t (*function)(Parameters...), Arguments... arguments) {
  std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>>
      result{};
  must(function(arguments..., &result));
  return result;
}

/// Releases the handles that it keeps.
class Handles {
 public:
  Handles() = default;
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    for (; !releases_.empty(); releases_.pop_back()) releases_.back()();
  }

  template <typename Handle>
  Handle* keep(Handle* handle) {
    const auto all = std::make_tuple(
        streampool_address_range_release, streampool_budget_release, streampool_device_release,
        streampool_event_release, streampool_graph_memory_release,
        streampool_growable_buffer_release, streampool_mapping_release,
        streampool_out_of_order_queue_release, streampool_physical_memory_release,
        streampool_pool_release, streampool_queue_release, streampool_snapshot_release);
    releases_.emplace_back(
        [handle, release = std::get<streampool_status_t (*)(Handle*)>(all)] { release(handle); });
    return handle;
  }

  template <typename Function, typename... Arguments>
  auto* own(Function function, Arguments... arguments) {
    return keep(get(function, arguments...));
  }

 private:
  std::vector<std::function<void()>> releases_;
};

}  // namespace streampool::test
