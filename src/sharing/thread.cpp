#include "src/sharing/thread.hpp"

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/base/errors.hpp"

namespace streampool::sharing {

std::thread start_thread(std::function<void()> run) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const engine::ScopeGuard masking([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  try {
    return std::thread(std::move(run));
  } catch (const std::system_error& failure) {
    errno = failure.code().value();
    detail::fail_with_errno("pthread_create");
  }
}

}  // namespace streampool::sharing
