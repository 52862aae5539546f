#include "backends/host/page_copy.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <utility>

#include "backends/host/os.hpp"
#include "backends/system_memory.hpp"

namespace streampool::host {
namespace {

/// A page may be mapped at several addresses.
std::vector<MappedPart> without_repeats(std::vector<MappedPart> parts) {
  std::ranges::sort(parts, {}, &MappedPart::position);
  std::vector<MappedPart> distinct;
  off_t reached = 0;
  for (const auto& [addresses, position] : parts) {
    const off_t start = std::max(position, reached);
    const auto repeated = static_cast<std::size_t>(start - position);
    if (repeated >= addresses.size) continue;
    distinct.push_back({{addresses.address + repeated, addresses.size - repeated}, start});
    reached = position + static_cast<off_t>(addresses.size);
  }
  return distinct;
}

// Through a second mapping of the same pages, which an old size of 0 makes. The part itself may be
// unreadable, and a daemon may have closed its file.
bool copy_part(const MappedPart& part, const engine::UniqueFd& file) {
  const std::size_t size = part.addresses.size;
  void* const view = mremap(to_pointer(part.addresses.address), 0, size, MREMAP_MAYMOVE);
  if (view == MAP_FAILED) return false;
  bool is_ok = mprotect(view, size, PROT_READ) == 0;
  for (std::size_t done = 0; is_ok && done < size;) {
    const ssize_t written = pwrite(file.number(), static_cast<std::byte*>(view) + done, size - done,
                                   part.position + static_cast<off_t>(done));
    is_ok = written > 0 || errno == EINTR;
    if (written > 0) done += static_cast<std::size_t>(written);
  }
  munmap(view, size);
  return is_ok;
}

}  // namespace

engine::UniqueFd copy_pages(std::vector<MappedPart> parts) {
  parts = without_repeats(std::move(parts));
  std::size_t size = 0;
  std::size_t end = 0;
  for (const MappedPart& part : parts) {
    size += part.addresses.size;
    end = static_cast<std::size_t>(part.position) + part.addresses.size;
  }
  // Copies that may never be read must not take the last of the machine's memory.
  if (size > system_memory().free_bytes / 2 || !is_within_file_size_limit(end)) return {};
  engine::UniqueFd file(memfd_create("streampool", MFD_CLOEXEC));
  const auto copy = [&](const MappedPart& part) { return copy_part(part, file); };
  return file.is_open() && std::ranges::all_of(parts, copy) ? std::move(file) : engine::UniqueFd();
}

}  // namespace streampool::host
