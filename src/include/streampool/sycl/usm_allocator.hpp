#pragma once

#include <cstddef>
#include <sycl/sycl.hpp>
#include <type_traits>

#include "streampool/adapter_support.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/usm.hpp"

namespace streampool::sycl_ext {

// NOLINTBEGIN(readability-identifier-naming, google-explicit-constructor): as sycl::usm_allocator.

/// For the standard containers, from the default pool of host or shared memory.
template <typename T, sycl::usm::alloc Kind, std::size_t Alignment = 0>
class usm_allocator {
  static_assert(Kind == sycl::usm::alloc::host || Kind == sycl::usm::alloc::shared,
                "a container needs memory that the host can touch");

 public:
  using value_type = T;
  using propagate_on_container_copy_assignment = std::true_type;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  template <typename U>
  struct rebind {
    using other = usm_allocator<U, Kind, Alignment>;
  };

  usm_allocator(const sycl::context& context, const sycl::device& device,
                const sycl::property_list& list = {})
      : source_(detail::with_sycl_errors(
            [&] { return &detail::Source::of(context, device, detail::to_kind(Kind)); })),
        list_(list) {}
  usm_allocator(const sycl::queue& queue, const sycl::property_list& list = {})
      : usm_allocator(queue.get_context(), queue.get_device(), list) {}
  template <typename U>
  usm_allocator(const usm_allocator<U, Kind, Alignment>& other) noexcept
      : source_(other.source_), list_(other.list_) {}

  [[nodiscard]] T* allocate(std::size_t count) const {
    T* const values = detail::allocate_array<T>(Alignment, count, Kind, list_,
                                                [&](MemoryKind) -> auto& { return *source_; });
    if (values == nullptr && count != 0) {
      detail::fail(sycl::errc::memory_allocation, "out of memory for a container");
    }
    return values;
  }

  void deallocate(T* values, std::size_t /*count*/) const noexcept {
    streampool::detail::free_or_log([&] { sycl_ext::free(values, source_->context()); });
  }

  template <typename Property>
  [[nodiscard]] bool has_property() const noexcept {
    return list_.has_property<Property>();
  }
  template <typename Property>
  [[nodiscard]] Property get_property() const {
    return list_.get_property<Property>();
  }

  template <typename U, sycl::usm::alloc OtherKind, std::size_t OtherAlignment>
  bool operator==(const usm_allocator<U, OtherKind, OtherAlignment>& other) const noexcept {
    return Kind == OtherKind && source_ == other.source_;
  }
  template <typename U, sycl::usm::alloc OtherKind, std::size_t OtherAlignment>
  bool operator!=(const usm_allocator<U, OtherKind, OtherAlignment>& other) const noexcept {
    return !(*this == other);
  }

 private:
  template <typename, sycl::usm::alloc, std::size_t>
  friend class usm_allocator;

  detail::Source* source_;
  sycl::property_list list_;
};

// NOLINTEND(readability-identifier-naming, google-explicit-constructor)

}  // namespace streampool::sycl_ext
