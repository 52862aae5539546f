#include "pool/base/log.hpp"

#include <pthread.h>

#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "pool/base/mutex.hpp"

namespace streampool::engine {
namespace {

constinit Mutex sink_mutex;
/// Never destroyed at exit: static objects' destructors may fail.
constinit std::shared_ptr<const LogSink>* current_sink SP_GUARDED_BY(sink_mutex) = nullptr;

// A forked child keeps the sink.
[[gnu::constructor(101)]] void hold_across_forks() {
  const auto unlock = []() SP_NO_LOCK_ANALYSIS { sink_mutex.unlock(); };
  pthread_atfork([]() SP_NO_LOCK_ANALYSIS { sink_mutex.lock(); }, unlock, unlock);
}

bool tell_sink(std::string_view doing, const std::exception& failure) noexcept {
  try {
    LockGuard lock(sink_mutex);
    const std::shared_ptr<const LogSink> sink = current_sink != nullptr ? *current_sink : nullptr;
    lock.unlock();
    if (sink != nullptr) (*sink)(std::string(doing) + ": " + failure.what());
    return sink != nullptr;
  } catch (...) {
    return false;
  }
}

}  // namespace

void set_log_sink(LogSink sink) {
  auto shared = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr;
  // The old one goes after the lock does: what it holds may log as it goes.
  const LockGuard lock(sink_mutex);
  if (current_sink == nullptr) current_sink = new std::shared_ptr<const LogSink>;
  current_sink->swap(shared);
}

void log_failure(std::string_view doing, const std::exception& failure) noexcept {
  if (tell_sink(doing, failure)) return;
  // Not fmt, which throws when stderr is closed.
  (void)std::fprintf(stderr, "streampool: %.*s: %s\n", static_cast<int>(doing.size()), doing.data(),
                     failure.what());
}

}  // namespace streampool::engine
