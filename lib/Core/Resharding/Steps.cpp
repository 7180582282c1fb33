// Each member of a group gives each other member what it holds of the part that the other wants.
// All that depends on the kinds of placement is which axes make up the group.

#include "shardroute/Core/Resharding.h"

#include "Resharding/Stager.h"
#include "shardroute/Core/Halo.h"

#include <algorithm>
#include <array>
#include <utility>

namespace shardroute::runtime {
namespace {

/// Who holds and who wants which elements.
class Routing {
public:
  explicit Routing(const Resharding &resharding)
      : from(*Layout::create(resharding.mesh, resharding.shape, resharding.from)),
        to(*Layout::create(resharding.mesh, resharding.shape, resharding.to)) {
    for (int64_t axis = 0; axis < std::ssize(resharding.mesh); ++axis)
      if (resharding.mesh[axis] > 1)
        classify(axis);
    if (!anyPieceTravels())
      axes.clear();
  }

  /// The part that the rank gathers pieces for.
  Part wanted(int64_t rank) const {
    if (RankGroups(to.mesh(), summedOnce).memberOf(rank) == 0)
      return to.part(rank);
    return {std::vector<Spans>(to.shape().size()), /*present=*/false};
  }

  const Layout from, to;
  /// The axes along which pieces travel, and those of them that hold the terms of a reduction.
  Shape axes, termAxes;
  /// The reduction that is done or started.
  Reduction reduction = Reduction::Sum;

private:
  void classify(int64_t axis) {
    const Placement &before = from.sharding().placements[axis];
    const Placement &after = to.sharding().placements[axis];
    if (before.isPartial() != after.isPartial())
      reduction = (before.isPartial() ? before : after).reduction;
    if (before.isReplicate() && after == Placement::partial(Reduction::Sum))
      summedOnce.push_back(axis);
    if (before.isReplicate() || after.isPartial() || staysPut(axis))
      return;
    axes.push_back(axis);
    if (before.isPartial())
      termAxes.push_back(axis);
  }

  /// Whether each coordinate of the axis has the same elements before and after.
  bool staysPut(int64_t axis) const {
    const Sharding &before = from.sharding(), &after = to.sharding();
    const Placement &placement = before.placements[axis];
    if (placement != after.placements[axis] || !placement.isCut())
      return placement == after.placements[axis];
    const Shape cuts = before.axesCutting(placement.dim), others = after.axesCutting(placement.dim);
    for (size_t depth = 0; cuts[depth] == others[depth]; ++depth) {
      if (cuts[depth] == axis)
        return true;
      if (before.placements[cuts[depth]] != after.placements[cuts[depth]])
        break;
    }
    return false;
  }

  /// All that the members of a group hold. That is a part too, since an axis cuts one dimension.
  Part heldBy(const RankGroups &groups, int64_t group) const {
    Part held{std::vector<Spans>(from.shape().size()), /*present=*/false};
    for (int64_t member = 0; member < groups.size(); ++member) {
      const Part part = from.part(groups.rankAt(group, member));
      held.present |= part.present;
      for (size_t dim = 0; dim < part.dims.size(); ++dim)
        std::ranges::copy(part.dims[dim], std::back_inserter(held.dims[dim]));
    }
    for (Spans &merged : held.dims) {
      Spans all = std::exchange(merged, {});
      std::ranges::sort(all, {}, &Span::start);
      for (Span span : all)
        if (merged.empty() || span.start >= merged.back().end())
          appendSpan(merged, span);
    }
    return held;
  }

  bool anyPieceTravels() const {
    const RankGroups groups(from.mesh(), axes);
    for (int64_t group = 0; groups.size() > 1 && group < groups.count(); ++group) {
      const Part held = heldBy(groups, group);
      for (int64_t member = 0; member < groups.size(); ++member) {
        const int64_t rank = groups.rankAt(group, member);
        const Part part = wanted(rank);
        const int64_t own = termAxes.empty() ? intersect(part, from.part(rank)).elements() : 0;
        if (own < part.elements() && own < intersect(part, held).elements())
          return true;
      }
    }
    return false;
  }

  /// Replicas that become terms of a sum, so that only the first of them may keep its values.
  Shape summedOnce;
};

} // namespace

ReshardSteps reshardSteps(const Resharding &resharding, int64_t rank) {
  if (!resharding.windows.empty())
    return haloSteps(resharding, rank);
  const Routing routing(resharding);
  const Part input = routing.from.part(rank), result = routing.to.part(rank);
  const Part wanted = routing.wanted(rank);
  const RankGroups groups(resharding.mesh, routing.axes), terms(resharding.mesh, routing.termAxes);
  const int64_t width = byteWidth(resharding.type), resultBytes = result.elements() * width;

  ReshardSteps steps{.axes = routing.axes,
                     .resultElements = result.elements(),
                     .terms = terms.size(),
                     .reduction = routing.reduction,
                     .scratchBytes = terms.size() > 1 ? terms.size() * resultBytes : 0};
  Stager stager(steps, width);
  int64_t covered = 0;
  for (int64_t member = 0; member < groups.size(); ++member) {
    const int64_t peer = groups.rankAt(groups.groupOf(rank), member);
    const Stager::Target term{result, terms.memberOf(peer) * resultBytes};
    const Part piece = intersect(routing.from.part(peer), wanted);
    covered += piece.elements();
    if (peer == rank)
      steps.keeps = copiesOf(piece, width, input, 0, result, term.offset);
    steps.sends.push_back(
        peer == rank ? Block() : stager.send(intersect(input, routing.wanted(peer)), input));
    steps.receives.push_back(peer == rank ? Block() : stager.receive(piece, {&term, 1}));
  }
  if (covered < result.elements())
    steps.fillBits = identityBits(resharding.type, routing.reduction);
  steps.isIdentity = steps.axes.empty() && !steps.fillBits && input.shape() == result.shape();
  return steps;
}

int64_t identityBits(ElementType type, Reduction reduction) {
  if (type == ElementType::I1)
    return reduction == Reduction::Min;
  const uint64_t sign = uint64_t{1} << (8 * byteWidth(type) - 1);
  const int exponentBits = type == ElementType::F16 ? 5 : type == ElementType::F64 ? 11 : 8;
  const uint64_t infinity = sign - (sign >> exponentBits);
  const std::array<uint64_t, 3> floats = {sign, sign | infinity, infinity};
  const std::array<uint64_t, 3> integers = {0, sign, sign - 1};
  return static_cast<int64_t>((isFloat(type) ? floats : integers)[static_cast<size_t>(reduction)]);
}

} // namespace shardroute::runtime
