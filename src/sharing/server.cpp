#include "src/sharing/server.hpp"

#include <poll.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "pool/provider/sharing.hpp"
#include "src/base/errors.hpp"
#include "src/sharing/lessees.hpp"
#include "src/sharing/socket.hpp"
#include "src/sharing/thread.hpp"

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
  Lessees lessees;
  bool is_exiting = false;
};

/// Held while the server works, so that neither a fork nor the exit comes in the middle of that.
constinit std::mutex serving;
/// Guards the lessees. It is locked after `serving`.
constinit std::mutex leasing;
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

void answer(Server& server, UniqueFd caller, const Request& request) {
  const Answer answer = server.is_exiting ? Answer{{.status = Reply::Status::kEnded}}
                                          : server.exports.answer(request);
  if (request.offset != Request::kLease || answer.reply.status != Reply::Status::kOk) {
    return send_answer(caller, answer);
  }
  // No recall may come between the two.
  const std::lock_guard lock(leasing);
  send_answer(caller, answer);
  server.lessees.add(std::move(caller));
}

void recall_pages(engine::Extent span) noexcept {
  Server* const server = current;
  // This comes before the lock: a lessee in this process unmaps too, while a recall waits for it.
  if (server == nullptr || !server->exports.forget_pages(span)) return;
  const std::lock_guard lock(leasing);
  engine::logging_failure("recalling exported pages", [&] { server->lessees.recall(span); });
}

void serve_once(Server& server) {
  const std::vector<pollfd> sockets = await_callers(server);
  const std::lock_guard lock(serving);
  for (std::size_t index = 0; index < server.callers.size(); ++index) {
    if (sockets[index].revents == 0) continue;
    UniqueFd caller = std::move(server.callers[index]);
    if (const std::optional<Request> request = receive_request(caller)) {
      answer(server, std::move(caller), *request);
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

void lock_for_fork() {
  serving.lock();
  leasing.lock();
}

void unlock_after_fork() {
  leasing.unlock();
  serving.unlock();
}

// A child that kept the sockets would leave importers waiting once its parent has ended.
void forget_in_child() {
  if (Server* const server = current.exchange(nullptr)) {
    server->listener = {};
    server->callers.clear();
    server->lessees = {};
  }
  unlock_after_fork();
}

void stop_at_exit() {
  const std::lock_guard lock(serving);
  if (Server* const server = current) server->is_exiting = true;
}

}  // namespace

ExportTable& served_exports() {
  if (Server* const server = current) return server->exports;
  // Registered after the driver's own handlers, and so run before them.
  [[maybe_unused]] static const int registered =
      pthread_atfork(lock_for_fork, unlock_after_fork, forget_in_child) + std::atexit(stop_at_exit);
  const std::lock_guard lock(serving);
  if (current == nullptr) {
    auto server = std::make_unique<Server>();
    start_thread([served = server.get()] { serve(served); }).detach();
    current = server.release();
    engine::unmap_listener = recall_pages;
  }
  return current.load()->exports;
}

bool is_this_process(const Secret& exporter) {
  const Server* const server = current;
  return server != nullptr && server->exports.exporter() == exporter;
}

}  // namespace streampool::sharing
