#include "src/sharing/lessees.hpp"

#include <chrono>
#include <utility>

#include "src/sharing/socket.hpp"

namespace streampool::sharing {
namespace {

using engine::UniqueFd;

constexpr std::chrono::seconds kTimeToLetGo(1);

}  // namespace

void Lessees::add(UniqueFd lessee) {
  // Between recalls, the only input is the end of a connection.
  std::erase_if(sockets_, [](const UniqueFd& socket) { return await_input(socket, Clock::now()); });
  sockets_.push_back(std::move(lessee));
}

void Lessees::recall(engine::Extent span) {
  std::erase_if(sockets_, [&](const UniqueFd& socket) { return !send_recall(socket, {span}); });
  const Clock::time_point deadline = Clock::now() + kTimeToLetGo;
  std::erase_if(sockets_, [&](const UniqueFd& socket) {
    return !await_input(socket, deadline) || !receive_recall(socket);
  });
}

}  // namespace streampool::sharing
