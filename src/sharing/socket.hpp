// Abstract Unix sockets, which leave no file behind. Only `await_input` blocks.
#pragma once

#include <chrono>
#include <optional>

#include "pool/base/unique_fd.hpp"
#include "src/sharing/messages.hpp"

namespace streampool::sharing {

engine::UniqueFd listen_as(const Secret& exporter);
/// Not open if nobody waits, or if the caller is another user.
engine::UniqueFd accept_from(const engine::UniqueFd& listener);

struct Connection {
  /// Not open if the exporter is too busy, or has ended.
  engine::UniqueFd socket;
  bool has_ended = false;
};
/// Throws if the exporter is another user.
Connection connect_to(const Secret& exporter);

using Clock = std::chrono::steady_clock;
/// Until a message has come or the peer has hung up. False if the deadline comes first.
bool await_input(const engine::UniqueFd& socket, Clock::time_point deadline);
/// Ends the connection for both sides, whichever processes have copies of the descriptor.
void hang_up(const engine::UniqueFd& socket);

// These fail quietly if the peer has gone or is not ready, or the message has another size.
bool send_request(const engine::UniqueFd& socket, const Request& request);
std::optional<Request> receive_request(const engine::UniqueFd& socket);
bool send_recall(const engine::UniqueFd& socket, const Recall& recall);
std::optional<Recall> receive_recall(const engine::UniqueFd& socket);
void send_answer(const engine::UniqueFd& socket, const Answer& answer);
/// Throws if this process has no room for the descriptors.
std::optional<Answer> receive_answer(const engine::UniqueFd& socket);

}  // namespace streampool::sharing
