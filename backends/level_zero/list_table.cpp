#include "backends/level_zero/list_table.hpp"

#include <algorithm>

#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

std::shared_ptr<List> ListTable::find(ze_command_list_handle_t handle) const {
  const engine::ReaderGuard lock(mutex_);
  const auto entry = entries_.find(handle);
  return entry == entries_.end() ? nullptr : entry->second.list;
}

std::vector<std::shared_ptr<List>> ListTable::used_by(User user) const {
  std::vector<std::shared_ptr<List>> lists;
  const engine::ReaderGuard lock(mutex_);
  for (const auto& [handle, entry] : entries_) {
    lists.insert(lists.end(), std::ranges::count(entry.users, user), entry.list);
  }
  return lists;
}

void ListTable::add_use(User user, const std::shared_ptr<List>& list) {
  const LockGuard lock(mutex_);
  const auto [entry, is_new] = entries_.try_emplace(list->handle(), Entry{list, {user}});
  if (!is_new) entry->second.users.push_back(user);
}

void ListTable::end_use(User user, const List& list) noexcept {
  const LockGuard lock(mutex_);
  const auto entry = entries_.find(list.handle());
  if (entry == entries_.end()) return;
  std::vector<User>& users = entry->second.users;
  if (const auto use = std::ranges::find(users, user); use != users.end()) users.erase(use);
  if (users.empty()) entries_.erase(entry);
}

}  // namespace streampool::level_zero
