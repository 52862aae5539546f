// Lets a language's runtime end a thread's long waits, as Ctrl-C should.
#pragma once

#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// True to end the wait. It may run any of the program's code, the library's calls included.
using InterruptCheck = bool (*)();

/// Sets this thread's check, or with null removes it, and gives the last.
InterruptCheck exchange_interrupt_check(InterruptCheck check) noexcept;
[[nodiscard]] bool is_interruptible() noexcept;

/// For each round of a wait, with no lock held. It consults the check only now and then.
void throw_if_interrupted();

/// QueueProvider::await, but by polling if this thread has a check. No lock may be held.
void await_interruptibly(QueueProvider& queues, EventHandle event);

}  // namespace streampool::engine
