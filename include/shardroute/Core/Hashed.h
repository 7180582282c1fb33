// The function behind `hashed(d)`. Files and checkpoints depend on it, so it never changes.
//
// Each stripe of W positions gives one to each rank. The owner has a digit for each prime factor of
// W, the largest first, and each digit is rotated by a hash of what remains of the position. So for
// any product N of the first factors, an aligned run of N positions gives one to each N-th of the
// ranks.
//
// `Number` is `uint64_t`, or anything that builds code for its operators.
#pragma once

#include "shardroute/Core/Shape.h"

namespace shardroute {

class Dealer {
public:
  explicit Dealer(int64_t ranks);

  /// Whether such runs give one position to each of so many nodes of consecutive ranks.
  bool spreadsRunsOver(int64_t nodes) const;

  /// For a position in a full stripe. A short last one is dealt in plain order.
  template <typename Number>
  Number ownerOf(Number position) const {
    Number owner = position * uint64_t{0};
    for (size_t step = 0; step < factors_.size(); ++step) {
      const uint64_t factor = factors_[step];
      const Number rest = position / factor;
      owner = owner * factor + (position % factor + rotation(step, rest)) % factor;
      position = rest;
    }
    return owner;
  }

  /// The position that a full stripe gives to `owner`.
  template <typename Number>
  Number positionOf(Number owner, Number stripe) const {
    for (size_t step = factors_.size(); step-- > 0;) {
      const uint64_t factor = factors_[step];
      stripe = stripe * factor + (owner % factor + factor - rotation(step, stripe)) % factor;
      owner = owner / factor;
    }
    return stripe;
  }

private:
  /// By the output function of SplitMix64.
  template <typename Number>
  Number rotation(size_t step, Number rest) const {
    Number mixed = (rest * uint64_t{32} + uint64_t{step + 1}) * uint64_t{0x9e3779b97f4a7c15};
    mixed = (mixed ^ (mixed >> uint64_t{30})) * uint64_t{0xbf58476d1ce4e5b9};
    mixed = (mixed ^ (mixed >> uint64_t{27})) * uint64_t{0x94d049bb133111eb};
    return (mixed ^ (mixed >> uint64_t{31})) % factors_[step];
  }

  std::vector<uint64_t> factors_;
};

/// A capacity that the buckets of all `ranks` keep to in one call, but with a chance below 2^-64,
/// if each asks for `positions` of a hashed table, and has a bucket for each of `nodes` over which
/// runs are spread. The index must not have been made from the layout.
int64_t hashedCapacity(int64_t positions, int64_t ranks, int64_t nodes);

} // namespace shardroute
