#include "backends/sim/sharing.hpp"

#include <sys/eventfd.h>

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "backends/sim/require.hpp"

namespace streampool::sim {

engine::DeviceUuid Sharing::uuid() {
  return std::bit_cast<engine::DeviceUuid>(
      std::array<std::uint64_t, 2>{memory_.store().owner().memory_id, 0});
}

engine::SharedPage Sharing::export_page(PageHandle page) {
  engine::UniqueFd token(eventfd(0, EFD_CLOEXEC));
  require(token.is_open(), "an exported page takes a file descriptor");
  return {std::move(token), memory_.store().size_of(page)};
}

std::optional<PageHandle> Sharing::import_page(engine::SharedPage page, std::size_t size) {
  require(page.file.is_open() && page.position == size, "only a whole page can be imported");
  return memory_.store().borrow(size);
}

}  // namespace streampool::sim
