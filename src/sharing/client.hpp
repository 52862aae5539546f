#pragma once

#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// Throws if the block has been freed, or if its exporter has ended, fails or does not answer.
Answer ask_exporter(const Request& request);
/// Gives the connection on which the exporter recalls its pages from now on. Throws likewise.
engine::UniqueFd ask_for_lease(const Ticket& ticket);

}  // namespace streampool::sharing
