#include "src/sharing/client.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "pool/order/interruption.hpp"
#include "src/base/errors.hpp"
#include "src/sharing/socket.hpp"

namespace streampool::sharing {
namespace {

using Status = Reply::Status;

constexpr std::chrono::seconds kTimeout(10);
constexpr std::chrono::milliseconds kPauseBetweenCalls(1);
constexpr std::chrono::milliseconds kTimePerPoll(20);

struct Call {
  Answer answer;
  engine::UniqueFd socket;
};

/// Empty if the exporter is busy, has hung up, or stays silent.
std::optional<Call> try_call(const Request& request, Clock::time_point deadline) {
  auto [socket, has_ended] = connect_to(request.ticket.exporter);
  if (has_ended) return Call{{{.status = Status::kEnded}}};
  if (!socket.is_open() || !send_request(socket, request)) return std::nullopt;
  while (!await_input(socket, std::min(deadline, Clock::now() + kTimePerPoll)) &&
         Clock::now() < deadline) {
    engine::throw_if_interrupted();
  }
  std::optional<Answer> answer = receive_answer(socket);
  if (!answer) return std::nullopt;
  return Call{*std::move(answer), std::move(socket)};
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

Call call(const Request& request) {
  const Clock::time_point deadline = Clock::now() + kTimeout;
  while (Clock::now() < deadline) {
    if (std::optional<Call> made = try_call(request, deadline)) {
      check(made->answer.reply);
      return *std::move(made);
    }
    std::this_thread::sleep_for(kPauseBetweenCalls);
    engine::throw_if_interrupted();
  }
  detail::throw_error(ErrorCode::unavailable,
                      "the exporting process has not answered in {} s: it may be stopped, or "
                      "out of file descriptors",
                      kTimeout.count());
}

}  // namespace

Answer ask_exporter(const Request& request) { return call(request).answer; }

engine::UniqueFd ask_for_lease(const Ticket& ticket) {
  return call({ticket, Request::kLease}).socket;
}

}  // namespace streampool::sharing
