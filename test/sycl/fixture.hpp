#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <streampool/sycl.hpp>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

#include "test/support/gate.hpp"

namespace streampool::test {

namespace syclex = sycl_ext;
using Kind = sycl::usm::alloc;

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

enum class Order { kInOrder, kOutOfOrder };

inline std::string name_of(Order order) {
  return order == Order::kInOrder ? "in_order" : "out_of_order";
}

inline std::string name_of(Kind kind) {
  return std::string(to_string(syclex::detail::to_kind(kind)));
}

inline testing::AssertionResult throws(sycl::errc code, const std::function<void()>& action) {
  try {
    action();
  } catch (const sycl::exception& failure) {
    if (failure.code() == code) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it threw " << failure.code() << ": " << failure.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

inline bool is_done(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// Holds up what depends on the result, and on an in-order queue all that follows.
inline sycl::event stall(sycl::queue& queue, const Gate& gate) {
  return queue.submit([&](sycl::handler& handler) { handler.host_task(gate.task()); });
}

/// With a kernel.
inline sycl::event paint(sycl::queue& queue, void* block, std::size_t size, std::uint8_t value,
                         const sycl::event& after = {}) {
  auto* const bytes = static_cast<std::uint8_t*>(block);
  return queue.parallel_for(sycl::range(size), after, [=](sycl::id<1> i) { bytes[i] = value; });
}

inline bool holds_only(sycl::queue& queue, const void* block, std::size_t size,
                       std::uint8_t value) {
  std::vector<std::uint8_t> bytes(size);
  queue.memcpy(bytes.data(), block, size).wait();
  return std::all_of(bytes.begin(), bytes.end(), [&](std::uint8_t byte) { return byte == value; });
}

/// Each test has a context of its own, and so default pools of its own.
class Sycl : public testing::Test {
 protected:
  [[nodiscard]] sycl::queue make_queue(Order order = Order::kInOrder) const {
    return order == Order::kInOrder
               ? sycl::queue(context, device, sycl::property::queue::in_order())
               : sycl::queue(context, device);
  }

  [[nodiscard]] syclex::memory_pool limited_pool(std::size_t size, Kind kind = Kind::device,
                                                 const std::string& knobs = {}) const {
    return {queue, kind, syclex::properties{syclex::maximum_size{size}, syclex::knobs{knobs}}};
  }

  [[nodiscard]] syclex::memory_pool default_pool(Kind kind = Kind::device) const {
    return kind == Kind::host ? syclex::get_default_memory_pool(context, kind)
                              : syclex::get_default_memory_pool(context, device, kind);
  }

  const sycl::device device;
  const sycl::context context{device};
  sycl::queue queue = make_queue();
};

}  // namespace streampool::test
