#include "GPU/ThreadMapping.h"

#include <bit>

using namespace mlir;

namespace shardroute {
namespace {

/// About as many as the largest GPUs run at once.
constexpr int64_t busyThreads = int64_t{1} << 18;
/// The terms that make a lane worth its partial result, for filling the GPU or for coalescing.
constexpr int64_t termsToFill = 32, termsToCoalesce = 8;
/// Fewer would not pay for the launch of another stage.
constexpr int64_t fewestGroups = 8;
/// So many f32 fill the least that a GPU reads at once. More lanes need some terms each to pay for
/// their shuffles.
constexpr int64_t sectorLanes = 8, termsToShuffle = 4;
/// A block then covers a square.
constexpr int64_t tileThreads = 16;

int64_t powerOfTwoWithin(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(limit));
}

/// What a warp pays for spreading along that loop. Threads that are a warp's width apart share no
/// memory transaction anyway, so greater distances only break ties.
std::pair<int64_t, int64_t> costOf(const Stage &stage, unsigned loop) {
  std::pair<int64_t, int64_t> cost;
  auto add = [&](const Stage::Access &access, int64_t weight) {
    const int64_t distance = access.distanceAlong(loop);
    cost.first += weight * std::min(distance, warpThreads);
    cost.second += distance;
  };
  for (const Stage::Access &input : stage.inputs)
    add(input, 1);
  // Caches make up for scattered reads better than for scattered writes.
  for (const Stage::Output &output : stage.outputs)
    add(output, output.isAccumulated ? 0 : 2);
  return cost;
}

/// The place of the loop along which some operand lies closest, if that is not the first.
std::optional<size_t> transposedPlace(const Stage &stage, ArrayRef<unsigned> loops) {
  SmallVector<Stage::Access> accesses = stage.inputs;
  llvm::append_range(accesses, stage.outputs);
  for (const Stage::Access &access : accesses) {
    size_t closest = 0;
    for (auto [place, loop] : llvm::enumerate(loops))
      if (int64_t distance = access.distanceAlong(loop);
          distance > 0 && distance < access.distanceAlong(loops[closest]))
        closest = place;
    if (closest > 0)
      return closest;
  }
  return std::nullopt;
}

/// Has each block use all that it fetches of such an operand, which its cache then fetches once.
void tileTranspose(const Stage &stage, ThreadMapping &mapping) {
  LoopOrder &threads = mapping.threads;
  std::optional<size_t> place = transposedPlace(stage, threads.loops);
  if (!place)
    return;
  std::swap(threads.loops[1], threads.loops[*place]);
  std::swap(threads.extents[1], threads.extents[*place]);
  mapping.isTiled = threads.extents[0] >= 2 * tileThreads;
  if (mapping.isTiled)
    threads.insert(
        2, threads.loops[0],
        llvm::divideCeilSigned(std::exchange(threads.extents[0], tileThreads), tileThreads));
}

/// A group has `threads` threads with `terms` each. `inner` of them are neighbours before the first
/// serial loop takes a step.
int64_t groupsFor(const Stage &stage, int64_t threads, int64_t terms, int64_t inner) {
  // A contraction may have far more points than elements, and its partial results must not.
  int64_t room = busyThreads;
  for (const Stage::Access &input : stage.inputs)
    if (auto type = dyn_cast<MemRefType>(input.buffer.getType()))
      room = std::max(room, type.getNumElements());
  const int64_t toFill = std::min(busyThreads / threads, terms / termsToFill);
  const int64_t toCoalesce =
      std::min({warpThreads / inner, terms / termsToCoalesce, room / threads});
  const int64_t groups = std::max(toFill, toCoalesce);
  return groups < fewestGroups ? 1 : powerOfTwoWithin(groups);
}

/// `place` is where the first serial loop would stand among the threads' loops.
void splitReduction(const Stage &stage, ThreadMapping &mapping, size_t place) {
  LoopOrder &threads = mapping.threads;
  const int64_t terms = mapping.serial.points();
  if (place == 0)
    mapping.warpLanes = powerOfTwoWithin(
        std::min(terms, std::clamp(terms / termsToShuffle, sectorLanes, warpThreads)));
  const int64_t inner = product(ArrayRef(threads.extents).take_front(place));
  mapping.groups = groupsFor(stage, threads.points() * mapping.warpLanes, terms / mapping.warpLanes,
                             inner * mapping.warpLanes);
  if (mapping.lanes() > 1)
    threads.insert(place, mapping.serial.loops.front(), mapping.lanes());
}

} // namespace

ThreadMapping ThreadMapping::of(const Stage &stage) {
  auto loops = llvm::filter_to_vector(llvm::seq<unsigned>(stage.extents.size()),
                                      [&](unsigned loop) { return stage.extents[loop] > 1; });
  std::ranges::sort(loops, {},
                    [&](unsigned loop) { return std::pair(costOf(stage, loop), -int64_t{loop}); });
  ThreadMapping mapping;
  for (unsigned loop : loops) {
    LoopOrder &order = stage.isSerial(loop) ? mapping.serial : mapping.threads;
    order.insert(order.loops.size(), loop, stage.extents[loop]);
  }
  if (mapping.serial.loops.empty())
    tileTranspose(stage, mapping);
  else if (stage.canSplit() && countElements(mapping.serial.extents).ok())
    splitReduction(stage, mapping, llvm::find(loops, mapping.serial.loops.front()) - loops.begin());
  return mapping;
}

} // namespace shardroute
