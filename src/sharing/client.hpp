#pragma once

#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// Throws if the block has been freed, or if its exporter has ended, fails or does not answer.
Answer ask_exporter(const Request& request);

}  // namespace streampool::sharing
