#include "TrafficTable.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

/// One rank's share of an exchange.
struct Share {
  std::string_view name;
  bool inPlace;
  /// What it sent to each rank, or else read of each.
  Shape bytes;

  auto operator<=>(const Share &) const = default;
};

/// A rank's log without its repeats, which keeps the message small for a long loop.
class Summary {
public:
  Summary(const ExchangeLog &log, int rank, const RankBins &bins) {
    for (auto entry = log.entries.begin(); entry != log.entries.end();) {
      Share share{entry->name, entry->inPlace, Shape(bins.ranks)};
      do {
        for (const ExchangeLog::Split &split : log.splitsOf(*entry))
          if (split.peer != rank)
            share.bytes[split.peer] += entry->inPlace ? split.received : split.sent;
        ++entry;
      } while (entry != log.entries.end() && entry->continues);

      auto [found, isNew] = numbers.try_emplace(std::move(share), distinct.size());
      if (isNew)
        distinct.push_back(&found->first);
      sequence.push_back(found->second);
    }
  }

  int64_t exchanges() const { return std::ssize(sequence); }
  const Share &shareOf(int64_t exchange) const { return *distinct[sequence[exchange]]; }

  /// The sequence, followed by each distinct share's bytes for each bin.
  Shape encode(const RankBins &bins) const {
    Shape words = sequence;
    for (const Share *share : distinct) {
      const size_t first = words.size();
      words.resize(first + bins.count);
      for (int peer = 0; peer < bins.ranks; ++peer)
        words[first + peer / bins.width] += share->bytes[peer];
    }
    return words;
  }

private:
  std::map<Share, int64_t> numbers;
  std::vector<const Share *> distinct;
  /// For each exchange, its place in `distinct`.
  Shape sequence;
};

Status requireSameCount(Messenger &rank, int64_t exchanges) {
  SHARDROUTE_TRY_VALUE(counts, rank.tradeWords("picture", Shape(rank.size(), exchanges)));
  for (size_t peer = 1; peer < counts.size(); ++peer)
    if (counts[peer] != counts[0])
      return invalidArgument("rank 0 has recorded ", counted(counts[0], "exchange"), " and rank ",
                             peer, " has ", counts[peer], ", but all must record the same calls");
  return {};
}

Result<std::vector<Shape>> gatherWords(Messenger &rank, const Shape &mine) {
  SHARDROUTE_TRY_VALUE(messages,
                       rank.gather("picture", {reinterpret_cast<const char *>(mine.data()),
                                               mine.size() * sizeof(int64_t)}));
  std::vector<Shape> all;
  for (const std::string &message : messages)
    std::ranges::copy(message, reinterpret_cast<char *>(
                                   all.emplace_back(message.size() / sizeof(int64_t)).data()));
  return all;
}

} // namespace

Result<std::vector<RepeatedExchange>> gatherExchanges(Messenger &rank, const ExchangeLog &log) {
  const RankBins bins(rank.size());
  const Summary mine(log, rank.rank(), bins);
  SHARDROUTE_TRY(requireSameCount(rank, mine.exchanges()));
  SHARDROUTE_TRY_VALUE(all, gatherWords(rank, mine.encode(bins)));

  std::vector<RepeatedExchange> exchanges;
  std::map<Shape, size_t> byShares;
  for (int64_t exchange = 0; rank.rank() == 0 && exchange < mine.exchanges(); ++exchange) {
    Shape shares(all.size());
    std::ranges::transform(all, shares.begin(),
                           [&](const Shape &words) { return words[exchange]; });
    const auto [found, isNew] = byShares.try_emplace(shares, exchanges.size());
    if (isNew) {
      const Share &own = mine.shareOf(exchange);
      Shape bytes(int64_t{bins.count} * bins.count);
      for (int peer = 0; peer < bins.ranks; ++peer) {
        const int64_t *share = &all[peer][mine.exchanges() + shares[peer] * bins.count];
        const int bin = peer / bins.width;
        for (int other = 0; other < bins.count; ++other)
          bytes[own.inPlace ? other * bins.count + bin : bin * bins.count + other] += share[other];
      }
      exchanges.push_back({std::string(own.name), own.inPlace, {}, std::move(bytes)});
    }
    exchanges[found->second].numbers.push_back(exchange + 1);
  }
  return exchanges;
}

} // namespace shardroute::runtime
