// GCC 12 gave std::condition_variable::wait a new symbol version, and the library needs nothing
// else that is so new. The linker sends its calls here, so it loads with GCC 11's runtime too.
#include <pthread.h>

#include <condition_variable>
#include <mutex>

namespace streampool {

void wait_on(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) asm(
    "__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

void wait_on(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

}  // namespace streampool
