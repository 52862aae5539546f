#include "backends/host/pages.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <utility>
#include <vector>

#include "backends/extent_map.hpp"
#include "backends/host/page_copy.hpp"

namespace streampool::host {
namespace {

[[noreturn]] void reject(Extent extent, const char* problem) {
  throw_invalid("{} bytes at {:#x} {}", extent.size, extent.address, problem);
}

void check_whole_pages(std::size_t size) {
  if (size == 0 || size % system_page_size() != 0) {
    throw_invalid("size {} is not a positive multiple of the granularity, {}", size,
                  system_page_size());
  }
}

int to_protection(Access access) {
  if (access == Access::kReadWrite) return PROT_READ | PROT_WRITE;
  return access == Access::kRead ? PROT_READ : PROT_NONE;
}

bool protect(Extent extent, Access access) {
  return mprotect(to_pointer(extent.address), extent.size, to_protection(access)) == 0;
}

auto whole_mappings(auto& mappings, Extent span) {
  if (span.size == 0) reject(span, "are not whole, adjacent mappings");
  return extent_map::whole_mappings(mappings, span);
}

}  // namespace

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address hint) {
  check_whole_pages(size);
  const std::optional<Address> address = map_anonymous(size, alignment, PROT_NONE, hint);
  if (address) {
    const LockGuard lock(mutex_);
    reservation_sizes_.emplace(*address, size);
  }
  return address;
}

void Pages::unreserve(Extent reservation) {
  const LockGuard lock(mutex_);
  const auto found = reservation_sizes_.find(reservation.address);
  if (found == reservation_sizes_.end() || found->second != reservation.size) {
    reject(reservation, "are not one whole reservation");
  }
  if (extent_map::overlaps(mappings_, reservation)) {
    reject(reservation, "still hold a mapping");
  }
  unmap_addresses(reservation);
  reservation_sizes_.erase(found);
}

std::optional<PageHandle> Pages::create(std::size_t size) {
  check_whole_pages(size);
  const LockGuard lock(mutex_);
  const std::optional<off_t> position = file_.commit(size);
  if (!position) {
    return std::nullopt;
  }
  return add({size, *position});
}

void Pages::destroy(PageHandle page) {
  const LockGuard lock(mutex_);
  if (const Page& known = find(page); !known.file) {
    file_.release(known.position, known.size);
  }
  pages_.erase(page);
}

engine::SharedPage Pages::export_page(PageHandle page) {
  const LockGuard lock(mutex_);
  const Page& known = find(page);
  return {file_.lend(known.position, known.size), static_cast<std::uint64_t>(known.position)};
}

std::optional<PageHandle> Pages::import_page(engine::SharedPage page, std::size_t size) {
  const LockGuard lock(mutex_);
  return add({size, static_cast<off_t>(page.position), std::move(page.file)});
}

bool Pages::map(Extent where, PageHandle page, std::size_t offset) {
  check_whole_pages(where.size);
  const LockGuard lock(mutex_);
  Page& known = find(page);
  if (offset > known.size || where.size > known.size - offset) {
    reject(where, "reach past the end of the page");
  }
  if (!is_reserved(where)) {
    reject(where, "are not reserved");
  }
  if (extent_map::overlaps(mappings_, where)) {
    reject(where, "overlap a mapping");
  }
  const off_t position = known.position + static_cast<off_t>(offset);
  Mapping mapping{.size = where.size};
  if (!known.file) {
    mapping.position = position;
  }
  // Made first, so that nothing can throw once the mapping exists.
  Mappings entry{{where.address, mapping}};
  if (mmap(to_pointer(where.address), where.size, PROT_NONE, MAP_SHARED | MAP_FIXED,
           known.file ? known.file->number() : file_.descriptor(), position) == MAP_FAILED) {
    if (errno == ENOMEM) {
      return false;
    }
    fail_with_errno("mmap");
  }
  if (known.file) {
    known.file.emplace();
  }
  mappings_.merge(entry);
  return true;
}

void Pages::unmap(Extent mappings) {
  const LockGuard lock(mutex_);
  const auto run = whole_mappings(mappings_, mappings);
  // munmap would give up the addresses too.
  if (mmap(to_pointer(mappings.address), mappings.size, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    fail_with_errno("mmap");
  }
  mappings_.erase(run.begin(), run.end());
}

bool Pages::set_access(Extent mappings, Access access) {
  const LockGuard lock(mutex_);
  const auto run = whole_mappings(mappings_, mappings);
  if (protect(mappings, access)) {
    for (auto& [address, mapping] : run) mapping.access = access;
    return true;
  }
  if (errno != ENOMEM) {
    fail_with_errno("mprotect");
  }
  // The kernel may have stopped halfway.
  for (const auto& [address, mapping] : run) protect({address, mapping.size}, mapping.access);
  return false;
}

Access Pages::access(Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  if (found == mappings_.end()) {
    throw_invalid("nothing is mapped at {:#x}", address);
  }
  return found->second.access;
}

// The parent copies, since it may write again before the child has run.
void Pages::before_fork() noexcept {
  mutex_.lock();
  try {
    std::vector<MappedPart> parts;
    for (const auto& [address, mapping] : mappings_) {
      if (mapping.position) parts.push_back({{address, mapping.size}, *mapping.position});
    }
    if (parts.empty()) return;
    childs_copy_ = copy_pages(std::move(parts));
  } catch (const std::exception&) {
    // The child does without.
  }
  if (childs_copy_.is_open() || std::exchange(has_warned_of_no_copy_, true)) return;
  // Not through the log: a fork holds its lock, and may hold those that a callback needs.
  (void)std::fputs(
      "streampool: fork: no room to copy the mapped host memory, so the child may see its parent's "
      "later changes to it\n",
      stderr);
}

void Pages::after_fork_in_parent() noexcept {
  childs_copy_ = {};
  mutex_.unlock();
}

void Pages::after_fork_in_child() noexcept {
  const bool has_copy = childs_copy_.is_open();
  if (has_copy) file_.switch_to(std::move(childs_copy_));
  const int file = file_.is_still_open() ? file_.descriptor() : -1;
  for (auto& [address, mapping] : mappings_) {
    if (!mapping.position) continue;
    // The copy is mapped shared so that two mappings of one page go on agreeing.
    if (mmap(to_pointer(address), mapping.size, to_protection(mapping.access),
             (has_copy ? MAP_SHARED : MAP_PRIVATE) | MAP_FIXED, file,
             *mapping.position) == MAP_FAILED) {
      // A fault in the child is better than a write to the parent's block.
      if (mapping.access == Access::kReadWrite) mapping.access = Access::kRead;
      protect({address, mapping.size}, mapping.access);
    } else if (!has_copy) {
      mapping.position.reset();
    }
  }
  mutex_.unlock();
}

// Like a device's mapping, one may span adjacent reservations.
bool Pages::is_reserved(Extent extent) const {
  if (extent.end() < extent.address) {
    return false;
  }
  for (Address reached = extent.address; reached < extent.end();) {
    const auto found = extent_map::find(reservation_sizes_, reached);
    if (found == reservation_sizes_.end()) return false;
    reached = found->first + found->second;
  }
  return true;
}

PageHandle Pages::add(Page page) {
  return pages_.emplace(PageHandle{page_count_++}, std::move(page)).first->first;
}

Pages::Page& Pages::find(PageHandle page) {
  const auto found = pages_.find(page);
  if (found == pages_.end()) {
    throw_invalid("the handle is not that of a live page");
  }
  return found->second;
}

}  // namespace streampool::host
