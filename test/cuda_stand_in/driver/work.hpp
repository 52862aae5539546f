// Work runs on the stand-in's own threads, as soon as all that it follows has finished.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "test/cuda_stand_in/driver/driver.hpp"

namespace streampool::stand_in {

using Task = std::function<void()>;

/// Thrown by a task that touches memory out of its reach.
struct Fault {
  std::string cause;
};

struct Work {
  Context* context = nullptr;
  /// Empty for a mere point in a stream.
  Task task;
  std::size_t unfinished_before = 0;
  std::vector<std::shared_ptr<Work>> followers;
  bool is_finished = false;
};

/// Null stands for no work.
using WorkPointer = std::shared_ptr<Work>;

inline bool is_finished(const WorkPointer& work) { return work == nullptr || work->is_finished; }

/// The task runs without the lock, and not at all once the context has faulted. It is destroyed
/// with the lock.
WorkPointer start_after(const std::vector<WorkPointer>& earlier, Context& context, Task task = {});
/// Lets go of the lock meanwhile.
void await(const std::vector<WorkPointer>& works);

}  // namespace streampool::stand_in
