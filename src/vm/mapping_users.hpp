#pragma once

#include <vector>

#include "streampool/queue.hpp"

namespace streampool::detail {

/// The queues that must finish before some addresses stop working.
class MappingUsers {
 public:
  /// `backend` is that of the addresses.
  explicit MappingUsers(Backend backend) : backend_(backend) {}

  void add(const Queue& queue);
  [[nodiscard]] const std::vector<Queue>& queues() const { return queues_; }
  /// Blocks until the work that they hold now is done.
  void await() const;

 private:
  const Backend backend_;
  std::vector<Queue> queues_;
};

}  // namespace streampool::detail
