// Abstract Unix sockets, which leave no file behind. None of these calls blocks.
#pragma once

#include <optional>

#include "pool/descriptor.hpp"
#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// Throws kDriver, naming the call and errno's meaning.
[[noreturn]] void fail_with_errno(const char* call);

engine::Descriptor listen_as(const Secret& exporter);
/// Not open if nobody waits, or if the caller is another user.
engine::Descriptor accept_from(const engine::Descriptor& listener);

struct Connection {
  /// Not open if the exporter is too busy, or has ended.
  engine::Descriptor socket;
  bool has_ended = false;
};
/// Throws if the exporter is another user.
Connection connect_to(const Secret& exporter);

// These fail quietly if the peer has gone or is not ready, or the message has another size.
bool send_request(const engine::Descriptor& socket, const Request& request);
std::optional<Request> receive_request(const engine::Descriptor& socket);
void send_answer(const engine::Descriptor& socket, const Answer& answer);
/// Throws if this process has no room for the descriptors.
std::optional<Answer> receive_answer(const engine::Descriptor& socket);

}  // namespace streampool::sharing
