#include "test/sycl/stand_in.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string_view>
#include <sycl/sycl.hpp>

using streampool::test::stand_in;

namespace {

constexpr std::size_t kGranularity = 64 << 10;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "undefined in SYCL: %s\n", rule);
  std::abort();
}

}  // namespace

// SYCL's headers only declare it.
class sycl::detail::physical_mem_impl {  // NOLINT(readability-identifier-naming)
 public:
  explicit physical_mem_impl(std::size_t bytes) : size(bytes) {
    require(ftruncate(file, static_cast<off_t>(size)) == 0, "a page needs a file");
    stand_in.physical_bytes += size;
  }
  ~physical_mem_impl() {
    require(mappings == 0, "a page is unmapped before it is destroyed");
    stand_in.physical_bytes -= size;
    close(file);
  }

  const int file = memfd_create("page", 0);
  const std::size_t size;
  int mappings = 0;
};

namespace {

struct Mapping {
  std::size_t size = 0;
  sycl::detail::physical_mem_impl* page = nullptr;
};

std::map<std::uintptr_t, std::size_t> reservations;
std::map<std::uintptr_t, Mapping> mappings;

void* reserve_at(std::uintptr_t start, std::size_t size) {
  return mmap(reinterpret_cast<void*>(start), size, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start != 0 ? MAP_FIXED : 0), -1, 0);
}

int protect_sycl(dl_phdr_info* library, std::size_t /*size*/, void* protection) {
  if (std::string_view(library->dlpi_name).find("/libsycl.so") == std::string_view::npos) return 0;
  for (int index = 0; index < library->dlpi_phnum; ++index) {
    const ElfW(Phdr)& segment = library->dlpi_phdr[index];
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    const std::uintptr_t skew = start % static_cast<std::uintptr_t>(getpagesize());
    require(mprotect(reinterpret_cast<void*>(start - skew), segment.p_memsz + skew,
                     *static_cast<int*>(protection)) == 0,
            "its code can be protected");
  }
  return 1;
}

}  // namespace

void streampool::test::without_sycl(const std::function<void()>& action) {
  int protection = PROT_READ;
  require(dl_iterate_phdr(protect_sycl, &protection) == 1, "its library is loaded");
  action();
  protection |= PROT_EXEC;
  dl_iterate_phdr(protect_sycl, &protection);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): SYCL's are of another style.
namespace sycl {
inline namespace _V1 {  // NOLINT(readability-identifier-naming)

bool device::has(aspect wanted) const {
  static const auto real = reinterpret_cast<bool (*)(const device*, aspect)>(
      dlsym(RTLD_NEXT, "_ZNK4sycl3_V16device3hasENS0_6aspectE"));
  if (stand_in.migrates_shared_memory &&
      (wanted == aspect::cpu || wanted == aspect::usm_atomic_shared_allocations)) {
    return false;
  }
  return wanted == aspect::ext_oneapi_virtual_mem || real(this, wanted);
}

backend device::get_backend() const noexcept {
  return stand_in.is_cuda ? backend::ext_oneapi_cuda : backend::opencl;
}

ext::oneapi::experimental::queue_state queue::ext_oneapi_get_state() const {
  return ext::oneapi::experimental::queue_state::executing;
}

namespace ext::oneapi::experimental {

std::size_t get_mem_granularity(const device& /*device*/, const context& /*context*/,
                                granularity_mode /*mode*/) {
  return kGranularity;
}

std::uintptr_t reserve_virtual_mem(std::uintptr_t /*hint*/, std::size_t size,
                                   const context& /*context*/) {
  if (stand_in.refuses_to_reserve) throw exception(make_error_code(errc::runtime), "unsupported");
  require(size % kGranularity == 0, "a reservation is whole pages");
  // Aligned to the granularity, and to no more.
  const auto any = reinterpret_cast<std::uintptr_t>(reserve_at(0, size + 4 * kGranularity));
  const std::uintptr_t start = (any / (2 * kGranularity) + 1) * 2 * kGranularity + kGranularity;
  reservations[start] = size;
  ++stand_in.reservations;
  return start;
}

void free_virtual_mem(std::uintptr_t start, std::size_t size, const context& /*context*/) {
  const auto reservation = reservations.extract(start);
  require(reservation && reservation.mapped() == size, "a reservation is freed whole");
  require(mappings.lower_bound(start) == mappings.lower_bound(start + size),
          "a reservation is unmapped before it is freed");
  munmap(reinterpret_cast<void*>(start), size);
  --stand_in.reservations;
}

physical_mem::physical_mem(const device& /*device*/, const context& /*context*/, std::size_t size) {
  require(size % kGranularity == 0, "physical memory is whole pages");
  if (stand_in.physical_bytes + size > stand_in.memory_size) {
    throw sycl::exception(make_error_code(errc::memory_allocation), "out of memory");
  }
  impl = std::make_shared<sycl::detail::physical_mem_impl>(size);
}

std::size_t physical_mem::size() const noexcept { return impl->size; }

void* physical_mem::map(std::uintptr_t start, std::size_t size, address_access_mode mode,
                        std::size_t offset) const {
  require(start % kGranularity == 0 && size == impl->size && offset == 0, "a page is mapped whole");
  require(impl->mappings++ == 0 || stand_in.is_cuda, "a page is mapped once");
  require(mappings.try_emplace(start, Mapping{size, impl.get()}).second, "the address is free");
  ++stand_in.mappings;
  const int protection = mode == address_access_mode::read_write ? PROT_READ | PROT_WRITE : 0;
  return mmap(reinterpret_cast<void*>(start), size, protection, MAP_SHARED | MAP_FIXED, impl->file,
              0);
}

void unmap(const void* start, std::size_t size, const context& /*context*/) {
  const auto mapping = mappings.extract(reinterpret_cast<std::uintptr_t>(start));
  require(mapping && mapping.mapped().size == size, "one whole mapping is unmapped");
  --mapping.mapped().page->mappings;
  --stand_in.mappings;
  reserve_at(mapping.key(), size);
}

}  // namespace ext::oneapi::experimental
}  // namespace _V1
}  // namespace sycl
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
