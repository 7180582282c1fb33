// Host names say nothing about containers or permissions, so each rank simply tries every arena.

#include "Comm/Processes/Neighbours.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

/// Collective. Every rank's values.
template <typename T>
Result<std::vector<std::vector<T>>> allGather(const Founders &founders, std::span<const T> mine) {
  SHARDROUTE_TRY_VALUE(messages, founders.allGather({reinterpret_cast<const char *>(mine.data()),
                                                     mine.size_bytes()}));
  std::vector<std::vector<T>> all;
  for (const std::string &message : messages) {
    std::vector<T> &values = all.emplace_back(message.size() / sizeof(T));
    std::copy_n(message.data(), values.size() * sizeof(T), reinterpret_cast<char *>(values.data()));
  }
  return all;
}

/// A mailbox that a rank has made for one whose arena it could map.
struct Offer {
  MailboxAddress address;
  int to;
  int mailbox;
};

} // namespace

Result<Neighbours> findNeighbours(const Founders &founders, const WorldOptions &options) {
  auto windows = std::make_shared<Windows>();
  windows->own = options.shareMemory ? Arena::create(founders.size) : nullptr;
  windows->peers.resize(founders.size);
  const ArenaTicket ticket = windows->own ? windows->own->ticket() : ArenaTicket();
  SHARDROUTE_TRY_VALUE(tickets, allGather(founders, std::span(&ticket, windows->own ? 1 : 0)));

  std::vector<Offer> offers;
  for (int peer = 0; windows->own && peer < founders.size; ++peer) {
    if (peer != founders.rank && !tickets[peer].empty())
      windows->peers[peer] = ArenaMapping::open(tickets[peer].front());
    if (windows->peers[peer])
      offers.push_back({.to = peer, .mailbox = static_cast<int>(offers.size())});
  }
  MailboxAddress address;
  if (windows->own) {
    if (auto reserved = MailboxAddress::reserve(*windows->own, static_cast<int>(offers.size()));
        reserved.ok()) {
      address = *reserved;
    } else {
      windows->own.reset();
      offers.clear();
    }
  }
  for (Offer &offer : offers)
    offer.address = address;
  SHARDROUTE_TRY_VALUE(allOffers, allGather<Offer>(founders, offers));

  auto mailboxes = std::make_unique<Mailboxes>(windows, address, options.timeout);
  for (const Offer &mine : offers) {
    auto theirs = std::ranges::find(allOffers[mine.to], founders.rank, &Offer::to);
    if (theirs != allOffers[mine.to].end())
      mailboxes->connect(mine.to, mine.mailbox, theirs->address, theirs->mailbox);
  }
  for (int peer = 0; peer < founders.size; ++peer)
    if (!mailboxes->reaches(peer))
      windows->peers[peer].reset();
  const bool areEveryone = std::ranges::all_of(
      allOffers, [&](const auto &theirs) { return std::ssize(theirs) == founders.size - 1; });
  const std::array hasArena = {static_cast<int>(windows->own != nullptr)};
  SHARDROUTE_TRY_VALUE(arenas, allGather<int>(founders, hasArena));
  bool areWholeNodes = std::ranges::all_of(arenas, [](const auto &has) { return has.front(); });
  if (!areEveryone) {
    SHARDROUTE_TRY_VALUE(names, founders.allGather(nodeName()));
    windows->nodes = Nodes(names);
    for (int rank = 0; rank < founders.size; ++rank) {
      auto isMate = [&](const Offer &offer) { return names[offer.to] == names[rank]; };
      const int64_t mates = std::ranges::count(names, names[rank]) - 1;
      areWholeNodes &= std::ranges::count_if(allOffers[rank], isMate) == mates;
    }
  }
  return Neighbours{std::move(windows), std::move(mailboxes), areEveryone, areWholeNodes};
}

} // namespace shardroute::runtime
