#include <fmt/format.h>

#include <bit>
#include <optional>
#include <tuple>
#include <utility>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/device_registry.hpp"
#include "src/sharing/client.hpp"
#include "src/sharing/closing.hpp"
#include "src/sharing/view.hpp"
#include "src/vm/mapping_users.hpp"
#include "streampool/sharing.hpp"

namespace streampool {
namespace detail {

class ImportedBlockState {
 public:
  ImportedBlockState(const std::shared_ptr<DeviceState>& device, const sharing::Ticket& ticket,
                     const sharing::Layout& layout)
      : view_(sharing::View::open(device, ticket, layout)), extent_(view_->add_block(layout)) {}
  ImportedBlockState(const ImportedBlockState&) = delete;
  ImportedBlockState& operator=(const ImportedBlockState&) = delete;
  ~ImportedBlockState() {
    view_->remove_block(extent_);
    logging_failure("closing an import", [&] { sharing::close_after(users_.queues(), view_); });
  }

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return view_->device(); }
  [[nodiscard]] engine::Extent extent() const { return extent_; }

  void add_user(const Queue& queue) {
    if (!device()->is_inherited()) users_.add(queue);
  }

 private:
  const std::shared_ptr<sharing::View> view_;
  const engine::Extent extent_;
  MappingUsers users_{device()->kind()};
};

}  // namespace detail

namespace {

using detail::Access;
using detail::DeviceState;
using detail::ImportedBlockState;
using sharing::Ticket;

bool has_memory(DeviceState& device, const Ticket& ticket) {
  return static_cast<std::uint64_t>(device.kind()) == ticket.backend &&
         sharing::sharing_of(device).uuid() == ticket.device;
}

std::shared_ptr<DeviceState> open_device_of(const Ticket& ticket) {
  const auto backend = static_cast<Backend>(ticket.backend);
  if (const auto ordinal_of = detail::traits_of(backend).ordinal_of_uuid) {
    detail::Drivers::claim(backend);
    if (const std::optional<int> ordinal = ordinal_of(ticket.device)) {
      return detail::open_device(backend, *ordinal);
    }
  } else {
    for (int ordinal = 0; ordinal < detail::probe(backend).device_count; ++ordinal) {
      std::shared_ptr<DeviceState> device = detail::open_device(backend, ordinal);
      if (has_memory(*device, ticket)) return device;
    }
  }
  throw Error(ErrorCode::unavailable,
              fmt::format("the block is on a {} device that this process does not see, with the "
                          "UUID {:02x}",
                          to_string(backend), fmt::join(ticket.device, "")));
}

ImportedBlockState& open(const std::unique_ptr<ImportedBlockState>& state) {
  if (state == nullptr) {
    detail::reject_argument("the import is empty: it was reset, moved from or never opened");
  }
  return *state;
}

}  // namespace

ImportedBlock::ImportedBlock() noexcept = default;

ImportedBlock::ImportedBlock(std::string_view exported) {
  const Ticket ticket = sharing::decode(exported);
  detail::translate_errors([&] {
    // First, so that no device is opened for a ticket that its exporter does not vouch for.
    const sharing::Layout layout = sharing::ask_exporter({ticket}).reply.layout;
    state_ = std::make_unique<ImportedBlockState>(open_device_of(ticket), ticket, layout);
  });
}

ImportedBlock::ImportedBlock(const Device& device, std::string_view exported) {
  const Ticket ticket = sharing::decode(exported);
  detail::translate_errors([&] {
    const std::shared_ptr<DeviceState>& state = Access::state(device);
    if (!has_memory(*state, ticket)) {
      detail::reject_argument("the block belongs to another device than {}", state->label());
    }
    state_ = std::make_unique<ImportedBlockState>(state, ticket,
                                                  sharing::ask_exporter({ticket}).reply.layout);
  });
}

ImportedBlock::ImportedBlock(ImportedBlock&& other) noexcept = default;

ImportedBlock& ImportedBlock::operator=(ImportedBlock&& other) noexcept {
  ImportedBlock replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

ImportedBlock::~ImportedBlock() { reset(); }

void* ImportedBlock::start() const noexcept {
  return state_ != nullptr ? std::bit_cast<void*>(state_->extent().address) : nullptr;
}

std::size_t ImportedBlock::size() const noexcept {
  return state_ != nullptr ? state_->extent().size : 0;
}

Device ImportedBlock::device() const { return Access::handle<Device>(open(state_).device()); }

void ImportedBlock::record_use(const Queue& queue) { open(state_).add_user(queue); }

void ImportedBlock::reset() noexcept {
  if (state_ != nullptr && state_->device()->is_inherited()) std::ignore = state_.release();
  state_.reset();
}

}  // namespace streampool
