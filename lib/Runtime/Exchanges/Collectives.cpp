#include "shardroute/Runtime/Exchanges/Collectives.h"

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace shardroute::runtime {
namespace {

/// A local tensor cut into one piece for each peer along its middle dimension. In packed form the
/// pieces follow one another, each contiguous; with one outer index that is the tensor itself.
class Pieces {
public:
  /// Peer p's piece is the part of [bounds[p], bounds[p + 1]) that lies within the tensor, which
  /// starts at `origin`.
  Pieces(const Slab &slab, const int64_t *bounds, int64_t origin = 0)
      : slab(slab), bounds(bounds), origin(origin) {}

  void describe(std::span<Block> blocks) const {
    for (size_t peer = 0; peer < blocks.size(); ++peer)
      blocks[peer] = {slab.outer * start(peer), slab.outer * runBytes(peer)};
  }

  /// The packed form of `tensor`, which the first half has made for the second.
  const std::byte *pack(Rank &rank, const std::byte *tensor, std::byte *scratch,
                        Half half = Half::Both) const {
    if (slab.scratchBytes() == 0)
      return tensor;
    for (int peer = 0; half != Half::End && peer < rank.size(); ++peer)
      rank.device().copy({slab.outer, runBytes(peer), runBytes(peer), pitch()},
                         scratch + slab.outer * start(peer), tensor + start(peer));
    return scratch;
  }

  void unpack(Rank &rank, const std::byte *packed, std::byte *tensor) const {
    for (int peer = 0; peer < rank.size(); ++peer)
      rank.device().copy({slab.outer, runBytes(peer), pitch(), runBytes(peer)},
                         tensor + start(peer), packed + slab.outer * start(peer));
  }

private:
  int64_t start(size_t peer) const {
    return std::clamp<int64_t>(bounds[peer] - origin, 0, slab.extent) * slab.innerBytes;
  }
  int64_t runBytes(size_t peer) const { return start(peer + 1) - start(peer); }
  int64_t pitch() const { return slab.extent * slab.innerBytes; }

  Slab slab;
  const int64_t *bounds;
  int64_t origin;
};

void exchangeBlocks(Rank &rank, const char *name, ElementType type, const std::byte *from,
                    std::byte *to, bool continues = false, Half half = Half::Both) {
  const Exchange exchange{.name = name,
                          .sendBuffer = from,
                          .sends = rank.sendBlocks(),
                          .receiveBuffer = to,
                          .receives = rank.receiveBlocks(),
                          .continues = continues,
                          .overlaps = half != Half::Both,
                          .type = type};
  if (half == Half::End)
    rank.communicator().finish(exchange);
  else
    rank.communicator().exchange(exchange);
}

void describeEqualBlocks(std::span<Block> blocks, int64_t bytes) {
  for (int64_t peer = 0; peer < std::ssize(blocks); ++peer)
    blocks[peer] = {peer * bytes, bytes};
}

/// An all-to-all whose block for this rank is in its place already.
void exchangeWithOthers(Rank &rank, ElementType type, const std::byte *from, std::byte *to) {
  rank.sendBlocks()[rank.rank()] = rank.receiveBlocks()[rank.rank()] = {};
  exchangeBlocks(rank, nameOf(CollectiveKind::AllToAll), type, from, to);
}

/// Reduces this rank's block into `output`, and returns its size in bytes.
int64_t reduceOwnBlock(Rank &rank, const char *name, const CombineParams &params,
                       const int64_t *bounds, const std::byte *input, std::byte *output,
                       std::byte *scratch, Half half) {
  Pieces pieces(params.input, bounds);
  pieces.describe(rank.sendBlocks());
  int64_t bytes = rank.sendBlocks()[rank.rank()].bytes;
  describeEqualBlocks(rank.receiveBlocks(), bytes);
  std::byte *terms = scratch + params.input.scratchBytes();
  exchangeBlocks(rank, name, params.type, pieces.pack(rank, input, scratch, half), terms,
                 /*continues=*/false, half);
  if (half != Half::Begin)
    rank.kernels().reduce(
        {rank.size(), bytes / byteWidth(params.type), params.type, params.reduction}, terms,
        output);
  return bytes;
}

/// The packed input, the terms that arrive in a round, and their reduction.
struct RoundsScratch : PartOffsets {
  template <typename Radices>
  RoundsScratch(const CombineParams &params, const int64_t *bounds, const Radices &radices)
      : isWide(params.reduction == Reduction::Sum && widens(params.type, /*widenF32=*/false)),
        lineBytes(params.input.outer * params.input.innerBytes) {
    int64_t held = params.ranks, termsBytes = 0, keptBytes = 0;
    for (int64_t radix : radices) {
      held /= radix;
      for (int64_t first = 0; first < params.ranks; first += held) {
        const int64_t bytes = (bounds[first + held] - bounds[first]) * lineBytes * (isWide ? 2 : 1);
        termsBytes = std::max(termsBytes, radix * bytes);
        keptBytes = std::max(keptBytes, bytes);
      }
    }
    packed = add(params.input.scratchBytes());
    kept = add(keptBytes);
    terms = addLast(termsBytes);
  }

  bool isWide;
  int64_t lineBytes, packed = 0, kept = 0, terms = 0;
};

} // namespace

const char *nameOf(CollectiveKind kind) {
  constexpr std::array names = {"all_to_all", "all_gather", "broadcast", "scatter", "gather"};
  return names[static_cast<size_t>(kind)];
}

void move(Rank &rank, const MoveParams &params, const int64_t *fromBounds, const int64_t *toBounds,
          const std::byte *input, std::byte *output, std::byte *scratch, Half half) {
  const bool hasRounds = params.target == MoveParams::Target::Everywhere && !rank.rounds().empty();
  // Each round waits for the one before.
  if (hasRounds && half == Half::Begin)
    return;
  bool sameDim = params.target == MoveParams::Target::SameDim;
  if (params.target == MoveParams::Target::Everywhere) {
    int64_t owned = fromBounds[rank.rank() + 1] - fromBounds[rank.rank()];
    std::ranges::fill(rank.sendBlocks(),
                      Block{0, params.output.outer * owned * params.output.innerBytes});
  } else {
    // A root's peers may bring a tensor to `scatter`, but own none of it.
    Slab owned = params.input;
    if (sameDim)
      owned.extent = fromBounds[rank.rank() + 1] - fromBounds[rank.rank()];
    Pieces outgoing(owned, toBounds, sameDim ? fromBounds[rank.rank()] : 0);
    outgoing.describe(rank.sendBlocks());
    input = outgoing.pack(rank, input, scratch, half);
  }

  Pieces incoming(params.output, fromBounds, sameDim ? toBounds[rank.rank()] : 0);
  incoming.describe(rank.receiveBlocks());
  std::byte *packed = params.output.scratchBytes() ? scratch + params.packBytes() : output;
  if (hasRounds)
    rank.gatherInRounds({.name = nameOf(params.kind), .type = params.type}, input, packed,
                        [&](int64_t peer) {
                          return params.output.outer * fromBounds[peer] * params.output.innerBytes;
                        });
  else
    exchangeBlocks(rank, nameOf(params.kind), params.type, input, packed, /*continues=*/false,
                   half);
  if (params.output.scratchBytes() && half != Half::Begin)
    incoming.unpack(rank, packed, output);
}

void serve(Rank &rank, const RowsParams &params, const int64_t *bounds, const void *table,
           const std::byte *slots, std::byte *output, std::byte *scratch) {
  const int64_t begin = bounds[rank.rank()], end = bounds[rank.rank() + 1];
  const int64_t blockBytes = (end - begin) * params.rowBytes;
  auto take = [&](int64_t first, int64_t last, std::byte *list) {
    RowsParams part = params;
    part.count = last - first;
    rank.kernels().take(part, table, slots + first * params.slotBytes, list);
  };
  {
    Trace::Span span("take");
    take(0, begin, scratch);
    take(begin, end, output + rank.rank() * blockBytes);
    take(end, params.count, scratch + end * params.rowBytes);
  }
  Pieces({1, params.count, params.rowBytes}, bounds).describe(rank.sendBlocks());
  describeEqualBlocks(rank.receiveBlocks(), blockBytes);
  exchangeWithOthers(rank, params.type, scratch, output);
}

void deliver(Rank &rank, const RowsParams &params, const int64_t *bounds, const void *rows,
             const void *owners, std::byte *output, std::byte *scratch) {
  const int64_t me = rank.rank(), blockBytes = params.count * params.rowBytes;
  auto put = [&](int64_t first, int64_t last, std::byte *blocks) {
    RowsParams part = params;
    part.absentFront = first;
    part.absentBack = params.rows - last;
    if (first < last)
      rank.kernels().put(part, rows, owners, blocks);
  };
  {
    Trace::Span span("spread");
    put(0, me, scratch);
    put(me, me + 1, output + bounds[me] * params.rowBytes);
    put(me + 1, params.rows, scratch + (me + 1) * blockBytes);
  }
  describeEqualBlocks(rank.sendBlocks(), blockBytes);
  Pieces({1, bounds[rank.size()], params.rowBytes}, bounds).describe(rank.receiveBlocks());
  exchangeWithOthers(rank, params.type, scratch, output);
}

void reduceScatter(Rank &rank, const CombineParams &params, const int64_t *bounds,
                   const std::byte *input, std::byte *output, std::byte *scratch, Half half) {
  reduceOwnBlock(rank, "reduce_scatter", params, bounds, input, output, scratch, half);
}

void allReduce(Rank &rank, const CombineParams &params, const int64_t *bounds,
               const std::byte *input, std::byte *output, std::byte *scratch, Half half) {
  std::byte *block = scratch + params.scratchBytes() - params.blockBytes();
  int64_t bytes = reduceOwnBlock(rank, "all_reduce", params, bounds, input, block, scratch, half);
  if (half == Half::Begin)
    return;
  std::ranges::fill(rank.sendBlocks(), Block{0, bytes});
  Pieces(params.input, bounds).describe(rank.receiveBlocks());
  exchangeBlocks(rank, "all_reduce", params.type, block, output, /*continues=*/true);
}

int64_t roundsScratchBytes(const CombineParams &params, const int64_t *bounds) {
  return RoundsScratch(params, bounds, radicesOf(params.ranks)).bytes();
}

void reduceInRounds(Rank &rank, const RoundsParams &params, const int64_t *bounds,
                    const std::byte *input, std::byte *output, std::byte *scratch) {
  const CombineParams &combine = params.combine;
  const char *name = params.gathers ? "all_reduce" : "reduce_scatter";
  const RoundsScratch layout(combine, bounds, rank.rounds() | std::views::transform(&Rank::size));
  auto start = [&](int64_t peer) { return bounds[peer] * layout.lineBytes; };
  const std::byte *from = Pieces(combine.input, bounds).pack(rank, input, scratch + layout.packed);
  std::byte *result = output + (params.gathers ? start(rank.rank()) : 0);

  // This rank has the terms for the blocks of `held` ranks, and keeps those of fewer in each round.
  int64_t held = rank.size();
  for (Rank *group : rank.rounds()) {
    const bool isFirst = held == rank.size(), isWide = layout.isWide && !isFirst;
    const int64_t first = rank.rank() - rank.rank() % held, scale = isWide ? 2 : 1;
    held /= group->size();
    for (int peer = 0; peer < group->size(); ++peer) {
      const int64_t begin = start(first + peer * held), end = start(first + (peer + 1) * held);
      group->sendBlocks()[peer] = {scale * (begin - start(first)), scale * (end - begin)};
    }
    const int64_t bytes = group->sendBlocks()[group->rank()].bytes;
    describeEqualBlocks(group->receiveBlocks(), bytes);
    exchangeBlocks(*group, name, isWide ? ElementType::F32 : combine.type, from,
                   scratch + layout.terms, /*continues=*/!isFirst);
    std::byte *to = held == 1 ? result : scratch + layout.kept;
    rank.kernels().reduce({group->size(), bytes / scale / byteWidth(combine.type), combine.type,
                           combine.reduction, isWide, layout.isWide && held > 1},
                          scratch + layout.terms, to);
    from = to;
  }
  if (params.gathers)
    rank.gatherInRounds({.name = name, .continues = true, .type = combine.type}, nullptr, output,
                        start);
}

void sliceOwnBlock(Rank &rank, const Slab &input, const int64_t *bounds, const std::byte *from,
                   std::byte *to) {
  int64_t runBytes = (bounds[rank.rank() + 1] - bounds[rank.rank()]) * input.innerBytes;
  rank.device().copy({input.outer, runBytes, runBytes, input.extent * input.innerBytes}, to,
                     from + bounds[rank.rank()] * input.innerBytes);
}

} // namespace shardroute::runtime
