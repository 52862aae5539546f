#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/level_zero/list.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// A context's live lists. Devices that use the same native list share its lock this way.
class ListTable {
 public:
  using User = const void*;

  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<List> find(ze_command_list_handle_t handle) const {
    const engine::ReaderGuard lock(mutex_);
    const auto entry = entries_.find(handle);
    return entry == entries_.end() ? nullptr : entry->second.list;
  }

  /// A list comes once for each use.
  [[nodiscard]] std::vector<std::shared_ptr<List>> used_by(User user) const {
    std::vector<std::shared_ptr<List>> lists;
    const engine::ReaderGuard lock(mutex_);
    for (const auto& [handle, entry] : entries_) {
      lists.insert(lists.end(), std::ranges::count(entry.users, user), entry.list);
    }
    return lists;
  }

  /// Uses nest. Where the handle has a list already, that one stays.
  void add_use(User user, const std::shared_ptr<List>& list) {
    const LockGuard lock(mutex_);
    const auto [entry, is_new] = entries_.try_emplace(list->handle(), Entry{list, {user}});
    if (!is_new) entry->second.users.push_back(user);
  }

  void end_use(User user, const List& list) noexcept {
    const LockGuard lock(mutex_);
    const auto entry = entries_.find(list.handle());
    if (entry == entries_.end()) return;
    std::vector<User>& users = entry->second.users;
    if (const auto use = std::ranges::find(users, user); use != users.end()) users.erase(use);
    if (users.empty()) entries_.erase(entry);
  }

 private:
  struct Entry {
    std::shared_ptr<List> list;
    std::vector<User> users;
  };

  mutable engine::SharedMutex mutex_;
  std::unordered_map<ze_command_list_handle_t, Entry> entries_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
