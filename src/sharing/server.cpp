#include "src/sharing/server.hpp"

#include <poll.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "pool/base/scope_guard.hpp"
#include "src/base/errors.hpp"
#include "src/sharing/socket.hpp"

namespace streampool::sharing {
namespace {

using engine::UniqueFd;

/// The most callers yet to send their request. Beyond it the oldest is dropped, and calls again.
constexpr std::size_t kMaxCallers = 32;
constexpr std::chrono::milliseconds kPauseAfterFailure(10);

struct Server {
  ExportTable exports;
  UniqueFd listener = listen_as(exports.exporter());
  std::deque<UniqueFd> callers;
  bool is_exiting = false;
};

/// Held while the server works, so that neither a fork nor the exit comes in the middle of that.
constinit std::mutex serving;
/// Never destroyed: its thread outlives exit.
constinit std::atomic<Server*> current{nullptr};

std::vector<pollfd> await_callers(const Server& server) {
  std::vector<pollfd> sockets;
  sockets.reserve(server.callers.size() + 1);
  for (const UniqueFd& caller : server.callers) sockets.push_back({caller.number(), POLLIN});
  sockets.push_back({server.listener.number(), POLLIN});
  poll(sockets.data(), sockets.size(), -1);
  return sockets;
}

void serve_once(Server& server) {
  const std::vector<pollfd> sockets = await_callers(server);
  const std::lock_guard lock(serving);
  for (std::size_t index = 0; index < server.callers.size(); ++index) {
    if (sockets[index].revents == 0) continue;
    const UniqueFd caller = std::move(server.callers[index]);
    if (const std::optional<Request> request = receive_request(caller)) {
      send_answer(caller, server.is_exiting ? Answer{{.status = Reply::Status::kEnded}}
                                            : server.exports.answer(*request));
    }
  }
  std::erase_if(server.callers, [](const UniqueFd& caller) { return !caller.is_open(); });
  if (sockets.back().revents == 0) return;
  if (UniqueFd caller = accept_from(server.listener); caller.is_open()) {
    if (server.callers.size() == kMaxCallers) server.callers.pop_front();
    server.callers.push_back(std::move(caller));
  }
}

[[noreturn]] void serve(Server* server) {
  for (bool is_failing = false;;) {
    try {
      serve_once(*server);
      is_failing = false;
    } catch (const std::exception& failure) {
      if (!std::exchange(is_failing, true)) engine::log_failure("serving exported blocks", failure);
      std::this_thread::sleep_for(kPauseAfterFailure);
    }
  }
}

// A child that kept the socket would leave importers waiting once its parent has ended.
void forget_in_child() {
  if (Server* const server = current.exchange(nullptr)) {
    server->listener = {};
    server->callers.clear();
  }
  serving.unlock();
}

void stop_at_exit() {
  const std::lock_guard lock(serving);
  if (Server* const server = current) server->is_exiting = true;
}

void start_thread(Server& server) {
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const engine::ScopeGuard masking([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  try {
    std::thread(serve, &server).detach();
  } catch (const std::system_error& failure) {
    errno = failure.code().value();
    detail::fail_with_errno("pthread_create");
  }
}

}  // namespace

ExportTable& served_exports() {
  if (Server* const server = current) return server->exports;
  // Registered after the driver's own handlers, and so run before them.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { serving.lock(); }, [] { serving.unlock(); }, forget_in_child) +
      std::atexit(stop_at_exit);
  const std::lock_guard lock(serving);
  if (current == nullptr) {
    auto server = std::make_unique<Server>();
    start_thread(*server);
    current = server.release();
  }
  return current.load()->exports;
}

bool is_this_process(const Secret& exporter) {
  const Server* const server = current;
  return server != nullptr && server->exports.exporter() == exporter;
}

}  // namespace streampool::sharing
