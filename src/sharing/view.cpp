#include "src/sharing/view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/device_registry.hpp"
#include "src/sharing/client.hpp"
#include "src/sharing/server.hpp"
#include "src/vm/states.hpp"

namespace streampool::sharing {
namespace {

using detail::DeviceState;
using detail::pages_of;
using engine::Address;
using engine::Extent;

class OpenViews {
 public:
  static OpenViews& instance() { return engine::one_per_process<OpenViews>(); }

  std::shared_ptr<View> find(const View::Key& key) {
    const engine::LockGuard lock(mutex_);
    const auto found = views_.find(key);
    return found != views_.end() ? found->second.lock() : nullptr;
  }
  void add(const View::Key& key, const std::shared_ptr<View>& view) {
    const engine::LockGuard lock(mutex_);
    views_.insert_or_assign(key, view);
  }
  void remove_if_closed(const View::Key& key) {
    const engine::LockGuard lock(mutex_);
    const auto found = views_.find(key);
    if (found != views_.end() && found->second.expired()) views_.erase(found);
  }

  /// The driver gives one segment the same addresses each time, so it must have one view.
  engine::Mutex opening_segment;

 private:
  engine::Mutex mutex_;
  std::map<View::Key, std::weak_ptr<View>> views_ SP_GUARDED_BY(mutex_);
};

[[noreturn]] void fail_to_map(std::size_t size) {
  detail::throw_out_of_memory(
      "out of memory: the driver has no room for the page tables of an import of {} bytes", size);
}

bool has_memory(DeviceState& device, const Ticket& ticket) {
  return static_cast<std::uint64_t>(device.kind()) == ticket.backend &&
         sharing_of(device).uuid() == ticket.device;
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
  detail::throw_error(ErrorCode::unavailable,
                      "the block is on a {} device that this process does not see, with the "
                      "UUID {:02x}",
                      to_string(backend), fmt::join(ticket.device, ""));
}

}  // namespace

engine::SharingProvider& sharing_of(DeviceState& device) {
  engine::SharingProvider* const sharing = device.memory_home().backend().sharing();
  if (sharing == nullptr) {
    detail::reject_unsupported("{} cannot share memory between processes", device.label());
  }
  return *sharing;
}

std::shared_ptr<View> View::open(const Ticket& ticket) {
  // First, so that no device is opened for a ticket that its exporter does not vouch for.
  ask_exporter({ticket});
  return find_or_map(open_device_of(ticket), ticket);
}

std::shared_ptr<View> View::open(const std::shared_ptr<DeviceState>& device, const Ticket& ticket) {
  if (!has_memory(*device, ticket)) {
    detail::reject_argument("the block belongs to another device than {}", device->label());
  }
  ask_exporter({ticket});
  return find_or_map(device, ticket);
}

std::shared_ptr<View> View::find_or_map(const std::shared_ptr<DeviceState>& device,
                                        const Ticket& ticket) {
  const Layout& layout = ticket.layout;
  OpenViews& views = OpenViews::instance();
  std::unique_lock opening(views.opening_segment, std::defer_lock);
  if (layout.is_segment()) opening.lock();
  const Key key{device.get(),     ticket.exporter,   layout.span.address,
                layout.span.size, layout.generation, layout.handle};
  if (std::shared_ptr<View> known = views.find(key)) return known;

  auto view = std::make_shared<View>(device, key, layout);
  if (layout.is_segment() && is_this_process(ticket.exporter)) {
    // The driver does not open a process's own handles. These addresses stay the pool's.
    view->extent_ = layout.span;
    return view;
  }
  layout.is_segment() ? view->open_segment(layout) : view->map_pages(ticket, layout.span.size);
  engine::RegionMap::add(view->extent_, *view);
  views.add(key, view);
  return view;
}

View::~View() {
  engine::RegionMap::remove(extent_.address, *this);
  detail::logging_failure("closing an import", [&] { close(); });
  OpenViews::instance().remove_if_closed(key_);
}

void View::open_segment(const Layout& layout) {
  const std::optional<Address> start = sharing_of(*device_).import_plain(layout.handle);
  if (!start) fail_to_map(layout.span.size);
  extent_ = {*start, layout.span.size};
  hold_ = Hold::kSegment;
}

void View::map_pages(const Ticket& ticket, std::size_t size) {
  engine::PageProvider& mapper = pages_of(*device_);
  extent_ = detail::reserve_addresses(mapper, size, engine::kMaxAlignment, 0);
  hold_ = Hold::kReservation;
  while (mapped_bytes_ < size) {
    Answer answer = ask_exporter({ticket, mapped_bytes_});
    for (std::size_t index = 0; index < answer.files.size(); ++index) {
      const Reply::Page& page = answer.reply.pages[index];
      map_page({std::move(answer.files[index]), page.position}, page.size);
    }
  }
  if (!mapper.set_access(extent_, engine::Access::kReadWrite)) fail_to_map(size);
}

void View::map_page(engine::SharedPage page, std::size_t size) {
  engine::PageProvider& mapper = pages_of(*device_);
  const std::optional<engine::PageHandle> handle =
      sharing_of(*device_).import_page(std::move(page), size);
  if (!handle) fail_to_map(extent_.size);
  engine::ScopeGuard importing([&] { mapper.destroy(*handle); });
  pages_.push_back(*handle);
  importing.dismiss();
  if (!mapper.map({extent_.address + mapped_bytes_, size}, *handle, 0)) fail_to_map(extent_.size);
  mapped_bytes_ += size;
}

void View::close() {
  if (hold_ == Hold::kSegment) sharing_of(*device_).close_plain(extent_.address);
  if (hold_ != Hold::kReservation) return;
  engine::PageProvider& mapper = pages_of(*device_);
  if (mapped_bytes_ != 0) mapper.unmap({extent_.address, mapped_bytes_});
  for (const engine::PageHandle page : pages_) mapper.destroy(page);
  mapper.unreserve(extent_);
}

Extent View::add_block(Extent exported) {
  const Extent block{extent_.address + (exported.address - span_.address), exported.size};
  const engine::LockGuard lock(mutex_);
  blocks_.emplace(block.address, block.size);
  return block;
}

void View::remove_block(Extent block) noexcept {
  const engine::LockGuard lock(mutex_);
  const auto [first, last] = blocks_.equal_range(block.address);
  blocks_.erase(
      std::find_if(first, last, [&](const auto& known) { return known.second == block.size; }));
}

// Blocks overlap where the exporter has freed one that is still open here.
std::optional<Extent> View::block_at(Address address) {
  const engine::LockGuard lock(mutex_);
  for (auto next = std::make_reverse_iterator(blocks_.upper_bound(address)); next != blocks_.rend();
       ++next) {
    if (const Extent block{next->first, next->second}; block.contains(address)) return block;
  }
  return std::nullopt;
}

}  // namespace streampool::sharing
