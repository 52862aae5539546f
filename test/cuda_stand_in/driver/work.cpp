#include "test/cuda_stand_in/driver/work.hpp"

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <thread>
#include <utility>

#include "test/cuda_stand_in/driver/context.hpp"

namespace streampool::stand_in {
namespace {

/// Has a thread for all work that is ready, so that a stalled stream holds up no other.
class Workers {
 public:
  void add(WorkPointer work) {
    ready_.push_back(std::move(work));
    if (ready_.size() > idle_) {
      ++idle_;
      std::thread([this] { serve(); }).detach();
    }
    work_is_ready_.notify_one();
  }

  void await(const WorkPointer& work) {
    work_has_finished_.wait(driver_mutex(), [&] { return is_finished(work); });
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(driver_mutex());
    this_thread().runs_work = true;
    for (;;) {
      work_is_ready_.wait(lock, [&] { return !ready_.empty(); });
      WorkPointer work = std::move(ready_.front());
      ready_.pop_front();
      --idle_;
      for (; work != nullptr; work = finish(*work)) run(*work, lock);
      ++idle_;
    }
  }

  static void run(Work& work, std::unique_lock<std::mutex>& lock) {
    const Task task = std::exchange(work.task, {});
    if (!task || work.context->fault != CUDA_SUCCESS || has_shut_down()) return;
    lock.unlock();
    try {
      task();
      lock.lock();
    } catch (const Fault& fault) {
      std::fprintf(stderr, "CUDA stand-in: device %d %s\n", work.context->device,
                   fault.cause.c_str());
      lock.lock();
      work.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
  }

  /// Returns one follower that is now ready, for this thread to go on with.
  WorkPointer finish(Work& work) {
    work.is_finished = true;
    work_has_finished_.notify_all();
    WorkPointer next;
    for (WorkPointer& follower : std::exchange(work.followers, {})) {
      if (--follower->unfinished_before != 0) continue;
      if (next != nullptr) add(std::move(next));
      next = std::move(follower);
    }
    return next;
  }

  std::deque<WorkPointer> ready_;
  std::size_t idle_ = 0;
  std::condition_variable work_is_ready_;
  std::condition_variable_any work_has_finished_;
};

}  // namespace

WorkPointer start_after(const std::vector<WorkPointer>& earlier, Context& context, Task task) {
  auto work = std::make_shared<Work>(Work{.context = &context, .task = std::move(task)});
  for (const WorkPointer& other : earlier) {
    if (is_finished(other)) continue;
    other->followers.push_back(work);
    ++work->unfinished_before;
  }
  if (work->unfinished_before == 0) immortal<Workers>().add(work);
  return work;
}

void await(const std::vector<WorkPointer>& works) {
  for (const WorkPointer& work : works) immortal<Workers>().await(work);
}

}  // namespace streampool::stand_in
