#include "Exchanges/Visits.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/ExchangeLog.h"

#include <numeric>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

} // namespace

Mates matesIn(Rank &group, int64_t perNode) {
  std::array<int, mostMates> ranks{};
  const int first = group.rank() - group.rank() % static_cast<int>(perNode);
  for (int mate = 0; mate < perNode; ++mate)
    ranks[mate] = group.communicator().worldRankOf(first + mate);
  return (*group.communicator().peerMemory())->matesOf(std::span(ranks).first(perNode));
}

uint64_t signatureOf(std::initializer_list<int64_t> words) {
  uint64_t fnv = 0xcbf29ce484222325;
  for (int64_t word : words)
    fnv = (fnv ^ word) * 0x100000001b3;
  return fnv;
}

Note *notesAt(std::byte *memory) { return reinterpret_cast<Note *>(memory); }

Status Visits::allocateTallies(Device &device) {
  if (mostUsed_ == 0)
    return {};
  SHARDROUTE_TRY_VALUE(memory, device.allocate(mostUsed_ * wordBytes));
  tallies_ = std::move(memory);
  device.fill({mostUsed_, wordBytes, 0}, tallies_.get());
  return {};
}

void Visits::restart() {
  used_ = 0;
  logged_.clear();
}

Tally Visits::begin(Rank &group, const char *name, int perNode, bool continues) {
  const int64_t first = std::exchange(used_, used_ + perNode);
  const int firstMate = group.rank() - group.rank() % perNode;
  if (const int64_t entry = group.communicator().countVisit(name, firstMate, perNode, continues);
      entry >= 0)
    logged_.push_back({entry, first});
  mostUsed_ = std::max(mostUsed_, used_);
  return {tallies_ ? reinterpret_cast<int64_t *>(tallies_.get()) + first : nullptr,
          group.windowBytesWord()};
}

Result<int64_t> Visits::readTallies(Rank &rank, int64_t words, ExchangeLog *log) const {
  if (words == 0 || rank.device().isCapturing())
    return 0;
  // A download waits for earlier exchanges too, but without a time-out.
  SHARDROUTE_TRY(rank.communicator().drain());
  std::vector<int64_t> bytes(words);
  SHARDROUTE_TRY(rank.device().download(bytes.data(), tallies_.get(), words * wordBytes));
  for (const Logged &visit : log ? std::span(logged_) : std::span<const Logged>()) {
    ExchangeLog::Entry &entry = log->entries[visit.entry];
    for (size_t mate = 0; mate < entry.splits; ++mate)
      entry.bytesSent += log->splits[entry.firstSplit + mate].received =
          bytes[visit.firstWord + mate];
  }
  return std::reduce(bytes.begin(), bytes.end());
}

} // namespace shardroute::runtime
