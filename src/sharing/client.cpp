#include "src/sharing/client.hpp"

#include <poll.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "src/base/errors.hpp"
#include "src/sharing/socket.hpp"

namespace streampool::sharing {
namespace {

using Clock = std::chrono::steady_clock;
using Status = Reply::Status;

constexpr std::chrono::seconds kTimeout(10);
constexpr std::chrono::milliseconds kPauseBetweenCalls(1);

/// Empty if the exporter is busy, has hung up, or stays silent.
std::optional<Answer> call(const Request& request, Clock::time_point deadline) {
  const auto [socket, has_ended] = connect_to(request.ticket.exporter);
  if (has_ended) return Answer{{.status = Status::kEnded}};
  if (!socket.is_open() || !send_request(socket, request)) return std::nullopt;
  for (pollfd reply{socket.number(), POLLIN}; reply.revents == 0;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) break;
    if (poll(&reply, 1, static_cast<int>(left.count())) < 0 && errno != EINTR) {
      detail::fail_with_errno("poll");
    }
  }
  return receive_answer(socket);
}

void check(const Reply& reply) {
  switch (reply.status) {
    case Status::kOk:
      return;
    case Status::kFreed:
      throw Error(ErrorCode::invalid_pointer, "the export is stale: its block has been freed");
    case Status::kEnded:
      throw Error(ErrorCode::invalid_pointer,
                  "the export is stale: its process has ended, or is on another machine or in "
                  "another network namespace");
    case Status::kFailed:
      break;
  }
  detail::throw_error(ErrorCode::driver, "in the exporting process, {}", reply.cause.data());
}

}  // namespace

Answer ask_exporter(const Request& request) {
  const Clock::time_point deadline = Clock::now() + kTimeout;
  while (Clock::now() < deadline) {
    if (std::optional<Answer> answer = call(request, deadline)) {
      check(answer->reply);
      return *std::move(answer);
    }
    std::this_thread::sleep_for(kPauseBetweenCalls);
  }
  detail::throw_error(ErrorCode::unavailable,
                      "the exporting process has not answered in {} s: it may be stopped, or "
                      "out of file descriptors",
                      kTimeout.count());
}

}  // namespace streampool::sharing
