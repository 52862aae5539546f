#pragma once

#include <functional>
#include <thread>

namespace streampool::sharing {

/// It blocks all signals, which are for the program's own threads.
std::thread start_thread(std::function<void()> run);

}  // namespace streampool::sharing
