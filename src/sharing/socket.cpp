#include "src/sharing/socket.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstring>
#include <tuple>
#include <utility>

#include "pool/base/failure.hpp"
#include "src/base/errors.hpp"

namespace streampool::sharing {
namespace {

using detail::fail_with_errno;
using engine::Failure;
using engine::UniqueFd;

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

class Name {
 public:
  explicit Name(const Secret& exporter) {
    // The first byte stays NUL, which makes the name abstract.
    const char* const end =
        fmt::format_to(address_.sun_path + 1, "streampool-{:02x}", fmt::join(exporter, ""));
    size_ = offsetof(sockaddr_un, sun_path) + (end - address_.sun_path);
  }

  [[nodiscard]] const sockaddr* address() const {
    return reinterpret_cast<const sockaddr*>(&address_);
  }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

/// A reply, with room for its descriptors.
struct Envelope {
  explicit Envelope(Reply& reply) : body{&reply, sizeof(reply)} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kBatchSize * sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

UniqueFd open_socket() {
  UniqueFd opened(socket(AF_UNIX, SOCK_SEQPACKET | kFlags, 0));
  if (!opened.is_open()) fail_with_errno("socket");
  return opened;
}

bool is_of_this_user(const UniqueFd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    fail_with_errno("getsockopt(SO_PEERCRED)");
  }
  return peer.uid == geteuid();
}

template <typename Message>
bool send_whole(const UniqueFd& socket, const Message& message) {
  return send(socket.number(), &message, sizeof(message), MSG_NOSIGNAL) == sizeof(message);
}

template <typename Message>
std::optional<Message> receive_whole(const UniqueFd& socket) {
  Message message;
  if (recv(socket.number(), &message, sizeof(message), MSG_TRUNC) != sizeof(message)) return {};
  return message;
}

}  // namespace

UniqueFd listen_as(const Secret& exporter) {
  UniqueFd listener = open_socket();
  const Name name(exporter);
  if (bind(listener.number(), name.address(), name.size()) != 0) fail_with_errno("bind");
  if (listen(listener.number(), SOMAXCONN) != 0) fail_with_errno("listen");
  return listener;
}

UniqueFd accept_from(const UniqueFd& listener) {
  UniqueFd caller(accept4(listener.number(), nullptr, nullptr, kFlags));
  if (!caller.is_open() && errno != EAGAIN && errno != ECONNABORTED) fail_with_errno("accept4");
  return caller.is_open() && is_of_this_user(caller) ? std::move(caller) : UniqueFd();
}

Connection connect_to(const Secret& exporter) {
  UniqueFd socket = open_socket();
  const Name name(exporter);
  if (connect(socket.number(), name.address(), name.size()) != 0) {
    if (errno != EAGAIN && errno != ECONNREFUSED) fail_with_errno("connect");
    return {.has_ended = errno == ECONNREFUSED};
  }
  if (!is_of_this_user(socket)) {
    throw Failure(Failure::Cause::kInvalidArgument, "the exporting process is another user's");
  }
  return {std::move(socket)};
}

bool await_input(const UniqueFd& socket, Clock::time_point deadline) {
  using std::chrono::milliseconds;
  for (pollfd input{socket.number(), POLLIN};;) {
    const milliseconds left = std::clamp(std::chrono::ceil<milliseconds>(deadline - Clock::now()),
                                         milliseconds(0), milliseconds(INT_MAX));
    const int ready = poll(&input, 1, static_cast<int>(left.count()));
    if (ready < 0 && errno != EINTR) fail_with_errno("poll");
    if (ready > 0 || left.count() == 0) return ready > 0;
  }
}

void hang_up(const UniqueFd& socket) { shutdown(socket.number(), SHUT_RDWR); }

bool send_request(const UniqueFd& socket, const Request& request) {
  return send_whole(socket, request);
}

std::optional<Request> receive_request(const UniqueFd& socket) {
  return receive_whole<Request>(socket);
}

bool send_recall(const UniqueFd& socket, const Recall& recall) {
  return send_whole(socket, recall);
}

std::optional<Recall> receive_recall(const UniqueFd& socket) {
  return receive_whole<Recall>(socket);
}

void send_answer(const UniqueFd& socket, const Answer& answer) {
  Reply reply = answer.reply;
  Envelope envelope(reply);
  const std::size_t bytes = answer.files.size() * sizeof(int);
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(bytes);
  for (std::size_t index = 0; index < answer.files.size(); ++index) {
    const int number = answer.files[index].number();
    std::memcpy(CMSG_DATA(rights) + index * sizeof(int), &number, sizeof(int));
  }
  envelope.header.msg_controllen = bytes != 0 ? CMSG_SPACE(bytes) : 0;
  std::ignore = sendmsg(socket.number(), &envelope.header, MSG_NOSIGNAL);
}

std::optional<Answer> receive_answer(const UniqueFd& socket) {
  Answer answer;
  answer.files.reserve(kBatchSize);
  Envelope envelope(answer.reply);
  const ssize_t size = recvmsg(socket.number(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (size <= 0) return std::nullopt;
  if (const cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header)) {
    for (std::size_t done = 0; CMSG_LEN(done) < rights->cmsg_len; done += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + done, sizeof(int));
      answer.files.emplace_back(number);
    }
  }
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    throw Failure(
        Failure::Cause::kDriver,
        fmt::format("too many open files: an import needs up to {} for a moment", kBatchSize + 1));
  }
  if (size != sizeof(Reply)) return std::nullopt;
  return answer;
}

}  // namespace streampool::sharing
