#include "Comm/NCCL/DescriptorPost.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace shardroute::runtime::cuda {
namespace {

/// An address is the secret, followed by the socket's name.
using Secret = std::array<char, 16>;

/// A datagram with one descriptor.
struct Letter {
  Letter() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Letter(const Letter &) = delete;
  Letter &operator=(const Letter &) = delete;
  ~Letter() = default;

  struct {
    Secret secret;
    int sender;
  } body{};
  iovec part{&body, sizeof(body)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

Status failureOf(const char *what) {
  return {StatusCode::Unavailable, concat(what, ": ", std::generic_category().message(errno))};
}

bool mayPassLater() { return errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS; }

/// Says whether it has gone.
Result<bool> trySend(int socket, const std::string &address, int sender, int descriptor) {
  Letter letter;
  letter.body.sender = sender;
  address.copy(letter.body.secret.data(), sizeof(Secret));
  sockaddr_un name{AF_UNIX};
  letter.header.msg_name = &name;
  letter.header.msg_namelen =
      sizeof(sa_family_t) + address.copy(name.sun_path, sizeof(name.sun_path), sizeof(Secret));
  cmsghdr *rights = CMSG_FIRSTHDR(&letter.header);
  *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
  if (sendmsg(socket, &letter.header, 0) >= 0)
    return true;
  if (mayPassLater())
    return false;
  return failureOf("cannot pass a descriptor to another rank of the node");
}

Descriptor enclosedIn(Letter &letter) {
  int number = -1;
  if (const cmsghdr *rights = CMSG_FIRSTHDR(&letter.header);
      rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(&number, CMSG_DATA(rights), sizeof(int));
  return Descriptor(number);
}

} // namespace

Result<DescriptorPost> DescriptorPost::open() {
  Descriptor opened(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un name{AF_UNIX};
  auto *generic = reinterpret_cast<sockaddr *>(&name);
  socklen_t length = sizeof(name);
  Secret secret{};
  // Bound without a name, it gets a free one in the abstract namespace.
  if (opened.number() < 0 || bind(opened.number(), generic, sizeof(sa_family_t)) != 0 ||
      getsockname(opened.number(), generic, &length) != 0 ||
      getentropy(secret.data(), secret.size()) != 0)
    return failureOf("cannot open a Unix socket");
  return DescriptorPost(std::move(opened),
                        std::string(secret.data(), secret.size())
                            .append(name.sun_path, length - sizeof(sa_family_t)));
}

Status DescriptorPost::trade(std::span<const std::string> addresses, int self,
                             const Descriptor &mine, Timeout timeout,
                             const std::function<void(int, const Descriptor &)> &take) const {
  const int count = static_cast<int>(addresses.size());
  int sent = 1, received = 1;
  return pollUntil(timeout, "the memory of the node's other ranks", [&]() -> Result<bool> {
    // Sockets have short queues, so no rank sends far ahead of what it has received.
    if (sent < count && sent <= received) {
      SHARDROUTE_TRY_VALUE(hasGone, trySend(socket_.number(), addresses[(self + sent) % count],
                                            self, mine.number()));
      sent += hasGone;
    }
    if (Letter letter;
        received < count && recvmsg(socket_.number(), &letter.header, MSG_CMSG_CLOEXEC) >= 0) {
      const Descriptor theirs = enclosedIn(letter);
      if (address_.starts_with({letter.body.secret.data(), sizeof(Secret)})) {
        take(letter.body.sender, theirs);
        ++received;
      }
    }
    return sent == count && received == count;
  });
}

} // namespace shardroute::runtime::cuda
