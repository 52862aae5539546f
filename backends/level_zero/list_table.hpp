#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/level_zero/list.hpp"
#include "pool/base/mutex.hpp"

namespace streampool::level_zero {

/// A context's live lists. Devices that use the same native list share its lock this way.
class ListTable {
 public:
  using User = const void*;

  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<List> find(ze_command_list_handle_t handle) const;
  /// A list comes once for each use.
  [[nodiscard]] std::vector<std::shared_ptr<List>> used_by(User user) const;

  /// Uses nest. Where the handle has a list already, that one stays.
  void add_use(User user, const std::shared_ptr<List>& list);
  void end_use(User user, const List& list) noexcept;

 private:
  struct Entry {
    std::shared_ptr<List> list;
    std::vector<User> users;
  };

  mutable engine::SharedMutex mutex_;
  std::unordered_map<ze_command_list_handle_t, Entry> entries_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
