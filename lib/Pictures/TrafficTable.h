// The logs of all ranks, joined into a matrix for each exchange.
#pragma once

#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Core/Layout.h"
#include "shardroute/Core/Messenger.h"

namespace shardroute::runtime {

/// Consecutive ranks share a row and a column, so that a matrix stays small in any world.
struct RankBins {
  static constexpr int most = 16;

  explicit RankBins(int ranks)
      : ranks(ranks), width((ranks + most - 1) / most), count((ranks + width - 1) / width) {}

  int ranks, width, count;
};

/// Exchanges of one name, in each of which every rank moved the same bytes.
struct RepeatedExchange {
  std::string name;
  bool inPlace;
  /// Their places among all exchanges, counted from 1.
  Shape numbers;
  /// Those of one exchange, by the sender's bin and then the receiver's. What a rank keeps for
  /// itself is left out.
  Shape bytes;
};

/// Collective. On rank 0, the exchanges in the order in which each came first. The rounds of one
/// collective count as one exchange.
Result<std::vector<RepeatedExchange>> gatherExchanges(Messenger &rank, const ExchangeLog &log);

} // namespace shardroute::runtime
