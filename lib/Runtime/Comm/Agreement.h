// How ranks come to return the same error.
#pragma once

#include "shardroute/Status.h"

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardroute::runtime {

class Transport;

/// Empty unless it is a failure.
std::string encodeStatus(const Status &status);
/// The failure of the lowest rank that has one, given every rank's encoded status.
Status firstFailure(std::span<const std::string> reports);

/// Ranks that have no world yet, and can only all-gather host messages.
struct Founders {
  static Founders on(Transport &transport);

  /// Collective, and as in `Rank`.
  Status agree(const Status &mine) const;
  template <typename T>
  Result<T> agree(Result<T> mine) const {
    Status agreed = agree(mine.status());
    return agreed.ok() ? std::move(mine) : Result<T>(agreed);
  }

  int rank;
  int size;
  std::function<Result<std::vector<std::string>>(std::string_view message)> allGather;
};

} // namespace shardroute::runtime
