// What the hosts of a world tell each other: the part of `Rank` that allocates and waits.

#include "Comm/Agreement.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <cstring>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

/// The most that one rank relays at a time.
int64_t pieceBytes(int ranks) { return alignBuffer((int64_t{256} << 10) / ranks); }

std::string_view bytesOf(std::span<const int64_t> words) {
  return {reinterpret_cast<const char *>(words.data()), words.size_bytes()};
}

std::vector<int64_t> wordsOf(std::string_view bytes) {
  std::vector<int64_t> words(bytes.size() / wordBytes);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

} // namespace

Status Rank::allocateStaging() {
  SHARDROUTE_TRY_VALUE(memory, device_->allocate((size() + 1) * pieceBytes(size())));
  staging_ = std::move(memory);
  return {};
}

Result<std::string> Rank::relayPieces(const char *name, std::string_view piece, int64_t bytes,
                                      bool reads) {
  std::byte *mine = staging_.get(), *all = mine + pieceBytes(size());
  std::string padded(piece);
  padded.resize(bytes);
  SHARDROUTE_TRY(device_->upload(mine, padded.data(), bytes));
  relay(name, mine, bytes, all);
  SHARDROUTE_TRY(communicator_->drain());
  std::string received(reads ? size() * bytes : 0, '\0');
  SHARDROUTE_TRY(device_->download(received.data(), all, std::ssize(received)));
  return received;
}

Result<std::vector<std::string>> Rank::relayMessages(const char *name, std::string_view message,
                                                     bool reads) {
  SHARDROUTE_TRY(refuseCapture(name));
  keptForGraphs().dropUnused();
  SHARDROUTE_TRY(communicator_->drain());
  world_.communicator_->meetProcessPeers(name);
  SHARDROUTE_TRY(communicator_->status());

  const int64_t length = std::ssize(message);
  SHARDROUTE_TRY_VALUE(header, world_.relayPieces(name, bytesOf({&length, 1}), wordBytes, true));
  const std::vector<int64_t> lengths = wordsOf(header);
  const int64_t longest = std::ranges::max(lengths), step = pieceBytes(world_.size());
  std::vector<std::string> messages(size());
  for (int64_t start = 0; start < longest; start += step) {
    // NCCL copies byte by byte from an address that is not a multiple of 16.
    const int64_t bytes = std::min(step, alignBuffer(longest - start));
    const std::string_view piece = message.substr(std::min(start, length), bytes);
    SHARDROUTE_TRY_VALUE(pieces, world_.relayPieces(name, piece, bytes, reads));
    for (int member = 0; reads && member < size(); ++member) {
      const int sender = communicator_->worldRankOf(member);
      messages[member].append(pieces, sender * bytes,
                              std::clamp<int64_t>(lengths[sender] - start, 0, bytes));
    }
  }
  return messages;
}

// Every rank sees every message, so one names its usual word, and then the members that get
// another.
Result<std::vector<int64_t>> Rank::relayWords(const char *name, std::span<const int64_t> words) {
  std::vector<int64_t> mine = {std::ranges::min(words)};
  for (int member = 0; member < size(); ++member)
    if (words[member] != mine.front())
      mine.insert(mine.end(), {member, words[member]});
  SHARDROUTE_TRY_VALUE(messages, relayMessages(name, bytesOf(mine), true));
  std::vector<int64_t> received;
  for (const std::string &message : messages) {
    const std::vector<int64_t> theirs = wordsOf(message);
    received.push_back(theirs.front());
    for (size_t pair = 1; pair < theirs.size(); pair += 2)
      if (theirs[pair] == rank())
        received.back() = theirs[pair + 1];
  }
  return received;
}

Result<std::string> Rank::exchangeFromHost(const char *name, std::string_view message,
                                           int64_t incoming) {
  std::string received;
  try {
    received.resize(incoming);
  } catch (const std::bad_alloc &) {
    // There is no way left to tell the peers, so they must not be kept waiting.
    communicator_->abort(aborted(name, ": cannot allocate ", incoming, " bytes"));
  }
  communicator_->exchange({.name = name,
                           .sendBuffer = reinterpret_cast<const std::byte *>(message.data()),
                           .sends = sends_,
                           .receiveBuffer = reinterpret_cast<std::byte *>(received.data()),
                           .receives = receives_,
                           .logged = false});
  SHARDROUTE_TRY(communicator_->drain());
  return received;
}

Result<std::vector<int64_t>> Rank::tradeWords(const char *name, std::span<const int64_t> words) {
  if (world_.staging_)
    return relayWords(name, words);
  for (int peer = 0; peer < size(); ++peer)
    sends_[peer] = receives_[peer] = {peer * wordBytes, wordBytes};
  SHARDROUTE_TRY_VALUE(received, exchangeFromHost(name, bytesOf(words), size() * wordBytes));
  return wordsOf(received);
}

Result<std::vector<std::string>> Rank::sendMessages(const char *name, std::string_view message,
                                                    int receivers, std::span<const int64_t> sizes) {
  int64_t total = 0;
  for (int peer = 0; peer < size(); ++peer) {
    sends_[peer] = {0, peer < receivers ? std::ssize(message) : 0};
    receives_[peer] = {total, rank() < receivers ? sizes[peer] : 0};
    total += receives_[peer].bytes;
  }
  SHARDROUTE_TRY_VALUE(received, exchangeFromHost(name, message, total));
  std::vector<std::string> messages;
  messages.reserve(size());
  for (Block block : receives_)
    messages.push_back(received.substr(block.offset, block.bytes));
  return messages;
}

Result<std::vector<std::string>> Rank::collect(const char *name, std::string_view message,
                                               int receivers) {
  if (world_.staging_)
    return relayMessages(name, message, rank() < receivers);
  const int64_t length = std::ssize(message);
  std::vector<int64_t> sizes(size(), sizeof(length));
  SHARDROUTE_TRY_VALUE(lengths, sendMessages(name, bytesOf({&length, 1}), size(), sizes));
  for (int peer = 0; peer < size(); ++peer)
    std::memcpy(&sizes[peer], lengths[peer].data(), sizeof(length));
  if (std::ranges::count(sizes, 0) == size())
    return std::vector<std::string>(size());
  return sendMessages(name, message, receivers, sizes);
}

Result<std::vector<std::string>> Rank::allGather(const char *name, std::string_view message) {
  return collect(name, message, size());
}

Result<std::vector<std::string>> Rank::gather(const char *name, std::string_view message) {
  return collect(name, message, 1);
}

Founders Rank::asFounders(const char *name) {
  return {rank(), size(),
          [this, name](std::string_view message) { return allGather(name, message); }};
}

Status Rank::agree(const char *name, const Status &mine) {
  SHARDROUTE_TRY_VALUE(reports, allGather(name, encodeStatus(mine)));
  return firstFailure(reports);
}

} // namespace shardroute::runtime
