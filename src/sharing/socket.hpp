// Abstract Unix sockets, which leave no file behind. None of these calls blocks.
#pragma once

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

// These fail quietly if the peer has gone or is not ready, or the message has another size.
bool send_request(const engine::UniqueFd& socket, const Request& request);
std::optional<Request> receive_request(const engine::UniqueFd& socket);
void send_answer(const engine::UniqueFd& socket, const Answer& answer);
/// Throws if this process has no room for the descriptors.
std::optional<Answer> receive_answer(const engine::UniqueFd& socket);

}  // namespace streampool::sharing
