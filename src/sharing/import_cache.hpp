// What an ImportCache points to.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>

#include "pool/base/fork.hpp"
#include "pool/base/mutex.hpp"
#include "src/sharing/lease.hpp"

namespace streampool::detail {

class ImportCacheState {
 public:
  std::shared_ptr<sharing::View> view_for(const sharing::Ticket& ticket);
  [[nodiscard]] bool is_inherited() const { return first_import_.is_inherited(); }

 private:
  /// The exporter, the backend and the device.
  using Key = std::tuple<sharing::Secret, std::uint64_t, engine::DeviceUuid>;

  std::shared_ptr<sharing::Lease> lease_for(const sharing::Ticket& ticket);

  engine::FirstUse first_import_;
  engine::Mutex mutex_;
  std::map<Key, std::shared_ptr<sharing::Lease>> leases_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::detail
