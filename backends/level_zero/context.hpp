#pragma once

#include <memory>

#include "backends/level_zero/driver.hpp"
#include "backends/level_zero/event_pool.hpp"
#include "backends/level_zero/health.hpp"
#include "backends/level_zero/ledger.hpp"
#include "backends/level_zero/list_table.hpp"
#include "backends/level_zero/mappings.hpp"
#include "backends/level_zero/page_table.hpp"
#include "backends/level_zero/reservations.hpp"
#include "backends/level_zero/residency.hpp"

namespace streampool::level_zero {

/// A context, with all that its devices share. There is one at a time for each native context.
class Context {
 public:
  /// The one that this library creates for all the driver's devices.
  static std::shared_ptr<Context> open(const Driver& driver);
  static std::shared_ptr<Context> wrap(ze_context_handle_t handle);

  [[nodiscard]] ze_context_handle_t handle() const { return native_.handle; }
  [[nodiscard]] bool is_owned() const { return native_.creator != nullptr; }

  Health& health() { return native_.health; }
  Charges& charges() { return charges_; }
  PageTable& pages() { return pages_; }
  EventPool& events() { return events_; }
  ListTable& lists() { return lists_; }
  Residency& residency() { return residency_; }
  Reservations& reservations() { return reservations_; }
  Mappings& mappings() { return mappings_; }

 private:
  struct Native {
    /// Creates a context where `borrowed` is null.
    Native(const Driver* creator, ze_context_handle_t borrowed);
    Native(const Native&) = delete;
    Native& operator=(const Native&) = delete;
    ~Native();

    const Driver* creator;
    ze_context_handle_t handle;
    Health health{handle};
  };

  Context(const Driver* creator, ze_context_handle_t borrowed) : native_(creator, borrowed) {}
  static std::shared_ptr<Context> find_or_make(const Driver* creator, ze_context_handle_t borrowed);

  Charges charges_;
  Native native_;
  PageTable pages_;
  EventPool events_{native_.handle, native_.health};
  ListTable lists_;
  Residency residency_{native_.handle};
  Reservations reservations_;
  Mappings mappings_{native_.handle};
};

}  // namespace streampool::level_zero
