#include "shardroute/Core/Hashed.h"

#include <cmath>
#include <numbers>

namespace shardroute {

Dealer::Dealer(int64_t ranks) {
  for (int64_t factor = 2; ranks > 1; ++factor) {
    if (factor * factor > ranks)
      factor = ranks;
    for (; ranks % factor == 0; ranks /= factor)
      factors_.insert(factors_.begin(), factor);
  }
}

bool Dealer::spreadsRunsOver(int64_t nodes) const {
  auto left = static_cast<uint64_t>(nodes);
  for (size_t step = 0; step < factors_.size() && left % factors_[step] == 0; ++step)
    left /= factors_[step];
  return left == 1;
}

// Runs are independent, and each adds 0 or 1 to a bucket. So Bernstein's inequality bounds the
// chance of passing this by e^-exponent, and a call has fewer than ranks * nodes buckets.
int64_t hashedCapacity(int64_t positions, int64_t ranks, int64_t nodes) {
  const double mean = static_cast<double>(positions) / static_cast<double>(nodes);
  const double exponent = 64 * std::numbers::ln2 + std::log(static_cast<double>(ranks * nodes));
  const double bound =
      mean + exponent / 3 + std::sqrt(exponent * exponent / 9 + 2 * exponent * mean);
  // The short last stripe is not hashed.
  const int64_t capacity = static_cast<int64_t>(std::ceil(bound)) + ranks / nodes;
  // So that each bucket of 32-bit words starts at a multiple of 16 bytes, as NCCL likes it.
  return std::min(positions, (capacity + 3) / 4 * 4);
}

} // namespace shardroute
