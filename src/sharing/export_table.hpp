#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "pool/base/mutex.hpp"
#include "src/runtime/device_state.hpp"
#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// A block that can be shared. This keeps nothing alive.
struct Export {
  std::weak_ptr<const void> lifetime;
  std::weak_ptr<detail::DeviceState> device;
  Ticket ticket;
};

/// The blocks that a process has exported. Every call is thread-safe.
class ExportTable {
 public:
  [[nodiscard]] const Secret& exporter() const { return exporter_; }

  /// Signs the block's ticket, unless the block has one already.
  Ticket add(Export block);
  Answer answer(const Request& request);
  /// For mappings that have gone. True if an importer was given any of their pages.
  bool forget_pages(engine::Extent span);

 private:
  /// The pool's number, and the block's address.
  using Key = std::pair<std::uint64_t, engine::Address>;

  static constexpr std::size_t kMinSweep = 64;

  static Key key_of(const Ticket& ticket) { return {ticket.pool, ticket.layout.block.address}; }
  std::optional<Export> find(const Ticket& ticket);
  bool add_pages(engine::Device& device, engine::Extent span, std::size_t offset, Answer& answer);

  const Secret exporter_ = make_secret();

  engine::Mutex mutex_;
  std::map<Key, Export> exports_ SP_GUARDED_BY(mutex_);
  std::set<engine::Address> sent_pages_ SP_GUARDED_BY(mutex_);
  /// The size at which the entries of freed blocks are next swept out.
  std::size_t next_sweep_ SP_GUARDED_BY(mutex_) = kMinSweep;
};

}  // namespace streampool::sharing
