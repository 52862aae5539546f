#include "src/sharing/ticket.hpp"

#include <unistd.h>

#include <bit>
#include <cstring>
#include <type_traits>

#include "src/base/errors.hpp"
#include "streampool/sharing.h"

namespace streampool::sharing {
namespace {

using detail::reject_argument;

// Every version starts with the magic and a byte for its number, which covers the messages too.
constexpr std::string_view kMagic = "streampool";
constexpr unsigned char kVersion = 2;
constexpr std::size_t kTicketStart = kMagic.size() + 1;
constexpr std::size_t kChecksumStart = kTicketStart + sizeof(Ticket);
constexpr std::size_t kSize = kChecksumStart + sizeof(std::uint64_t);
static_assert(kSize <= STREAMPOOL_MAX_EXPORT_SIZE);

template <typename Value>
std::string bytes_of(const Value& value) {
  static_assert(std::has_unique_object_representations_v<Value>);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// FNV-1a: unlike std::hash, it is the same in every build.
std::string checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ std::bit_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return bytes_of(hash);
}

}  // namespace

Secret make_secret() {
  Secret secret;
  if (getentropy(secret.data(), secret.size()) != 0) detail::fail_with_errno("getentropy");
  return secret;
}

std::string encode(const Ticket& ticket) {
  const std::string body = std::string(kMagic) + bytes_of(kVersion) + bytes_of(ticket);
  return body + checksum(body);
}

Ticket decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic.substr(0, bytes.size()))) {
    reject_argument("the bytes are not an exported block: export_block did not make them");
  }
  if (bytes.size() >= kTicketStart && bytes[kMagic.size()] != kVersion) {
    reject_argument(
        "the export is of version {}, and this library reads {}: use one release in both processes",
        static_cast<unsigned char>(bytes[kMagic.size()]), kVersion);
  }
  if (bytes.size() != kSize) {
    reject_argument("the export is {}: it has {} bytes, not {}",
                    bytes.size() < kSize ? "truncated" : "too long", bytes.size(), kSize);
  }
  if (checksum(bytes.substr(0, kChecksumStart)) != bytes.substr(kChecksumStart)) {
    reject_argument("the export has been altered: its checksum does not match");
  }
  Ticket ticket;
  std::memcpy(&ticket, bytes.data() + kTicketStart, sizeof(ticket));
  return ticket;
}

}  // namespace streampool::sharing
