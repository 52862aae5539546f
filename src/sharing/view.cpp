#include "src/sharing/view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/errors.hpp"
#include "src/sharing/client.hpp"
#include "src/sharing/server.hpp"
#include "src/virtual_memory_state.hpp"

namespace streampool::sharing {
namespace {

using detail::DeviceState;
using detail::pages_of;
using engine::Address;
using engine::Extent;

struct OpenViews {
  /// Never held while a view is made of pages, which takes the exporter's time.
  std::mutex mutex;
  std::map<View::Key, std::weak_ptr<View>> by_key;
  /// The driver gives one plain allocation the same addresses each time, so it must have one view.
  std::mutex opening_plain;
};

OpenViews& open_views() { return engine::one_per_process<OpenViews>(); }

std::shared_ptr<View> find_view(const View::Key& key) {
  OpenViews& views = open_views();
  const std::lock_guard lock(views.mutex);
  const auto found = views.by_key.find(key);
  return found != views.by_key.end() ? found->second.lock() : nullptr;
}

[[noreturn]] void run_out(std::size_t size) {
  throw OutOfMemory(fmt::format(
      "out of memory: the driver has no room for the page tables of an import of {} bytes", size));
}

}  // namespace

engine::SharingProvider& sharing_of(DeviceState& device) {
  engine::SharingProvider* const sharing = device.memory_home().backend().sharing();
  if (sharing == nullptr) {
    throw Error(ErrorCode::unsupported,
                fmt::format("{} cannot share memory between processes", device.label()));
  }
  return *sharing;
}

std::shared_ptr<View> View::open(const std::shared_ptr<DeviceState>& device, const Ticket& ticket,
                                 const Layout& layout) {
  OpenViews& views = open_views();
  std::unique_lock opening(views.opening_plain, std::defer_lock);
  if (layout.is_plain()) opening.lock();
  const Key key{device.get(),     ticket.exporter,   layout.span.address,
                layout.span.size, layout.generation, layout.handle};
  if (std::shared_ptr<View> known = find_view(key)) return known;

  auto view = std::make_shared<View>(device, key);
  if (layout.is_plain() && is_this_process(ticket.exporter)) {
    // The driver does not open a process's own handles. These addresses stay the pool's.
    view->extent_ = layout.span;
    return view;
  }
  layout.is_plain() ? view->open_plain(layout) : view->map_pages(ticket, layout.span.size);
  engine::RegionMap::add(view->extent_, *view);
  const std::lock_guard lock(views.mutex);
  views.by_key.insert_or_assign(key, view);
  return view;
}

View::~View() {
  engine::RegionMap::remove(extent_.address, *this);
  detail::logging_failure("closing an import", [&] { close(); });
  OpenViews& views = open_views();
  const std::lock_guard lock(views.mutex);
  const auto found = views.by_key.find(key_);
  if (found != views.by_key.end() && found->second.expired()) views.by_key.erase(found);
}

void View::open_plain(const Layout& layout) {
  const std::optional<Address> start = sharing_of(*device_).import_plain(layout.handle);
  if (!start) run_out(layout.span.size);
  extent_ = {*start, layout.span.size};
  hold_ = Hold::kPlain;
}

void View::map_pages(const Ticket& ticket, std::size_t size) {
  engine::PageProvider& mapper = pages_of(*device_);
  const std::optional<Address> start = mapper.reserve(size, engine::kMaxAlignment, 0);
  if (!start) {
    throw OutOfMemory(
        fmt::format("out of addresses: the driver refused to reserve {} bytes", size));
  }
  extent_ = {*start, size};
  hold_ = Hold::kReservation;
  while (mapped_bytes_ < size) {
    Answer answer = ask_exporter({ticket, mapped_bytes_});
    for (std::size_t index = 0; index < answer.files.size(); ++index) {
      const Reply::Page& page = answer.reply.pages[index];
      map_page({std::move(answer.files[index]), page.position}, page.size);
    }
  }
  if (!mapper.set_access(extent_, engine::Access::kReadWrite)) run_out(size);
}

void View::map_page(engine::SharedPage page, std::size_t size) {
  engine::PageProvider& mapper = pages_of(*device_);
  const std::optional<engine::PageHandle> handle =
      sharing_of(*device_).import_page(std::move(page), size);
  if (!handle) run_out(extent_.size);
  engine::ScopeGuard importing([&] { mapper.destroy(*handle); });
  pages_.push_back(*handle);
  importing.dismiss();
  if (!mapper.map({extent_.address + mapped_bytes_, size}, *handle, 0)) run_out(extent_.size);
  mapped_bytes_ += size;
}

void View::close() {
  if (hold_ == Hold::kPlain) sharing_of(*device_).close_plain(extent_.address);
  if (hold_ != Hold::kReservation) return;
  engine::PageProvider& mapper = pages_of(*device_);
  if (mapped_bytes_ != 0) mapper.unmap({extent_.address, mapped_bytes_});
  for (const engine::PageHandle page : pages_) mapper.destroy(page);
  mapper.unreserve(extent_);
}

Extent View::add_block(const Layout& layout) {
  const Extent block{extent_.address + (layout.block.address - layout.span.address),
                     layout.block.size};
  const std::lock_guard lock(mutex_);
  blocks_.emplace(block.address, block.size);
  return block;
}

void View::remove_block(Extent block) noexcept {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = blocks_.equal_range(block.address);
  blocks_.erase(
      std::find_if(first, last, [&](const auto& known) { return known.second == block.size; }));
}

// Blocks overlap where the exporter has freed one that is still open here.
std::optional<Extent> View::block_at(Address address) {
  const std::lock_guard lock(mutex_);
  for (auto next = std::make_reverse_iterator(blocks_.upper_bound(address)); next != blocks_.rend();
       ++next) {
    if (const Extent block{next->first, next->second}; block.contains(address)) return block;
  }
  return std::nullopt;
}

}  // namespace streampool::sharing
