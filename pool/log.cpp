#include "pool/log.hpp"

#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace streampool::engine {
namespace {

struct Log {
  std::mutex mutex;
  std::shared_ptr<const LogSink> sink;
};

Log& the_log() {
  static auto* const log = new Log;  // Never destroyed: static objects' destructors may fail.
  return *log;
}

bool tell_sink(std::string_view doing, const std::exception& failure) noexcept {
  try {
    std::unique_lock lock(the_log().mutex);
    const std::shared_ptr<const LogSink> sink = the_log().sink;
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
  const std::lock_guard lock(the_log().mutex);
  the_log().sink.swap(shared);
}

void log_failure(std::string_view doing, const std::exception& failure) noexcept {
  if (tell_sink(doing, failure)) return;
  // Not fmt, which throws when stderr is closed.
  (void)std::fprintf(stderr, "streampool: %.*s: %s\n", static_cast<int>(doing.size()), doing.data(),
                     failure.what());
}

}  // namespace streampool::engine
