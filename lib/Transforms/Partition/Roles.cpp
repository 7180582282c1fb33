#include "Partition/Roles.h"

#include <cmath>

using namespace mlir;

namespace shardroute {
namespace {

using Dim = ShardingRule::Dim;
using Tensor = ShardingRule::Tensor;

struct AxisCut {
  int64_t axis;
  Role role;
};

/// A dimension beside its factor.
struct Window {
  bool coversFactor() const {
    return dim.offset == 0 && dim.stride == 1 && extent == factorExtent * dim.width;
  }
  bool isFactor() const { return dim.width == 1 && coversFactor(); }
  /// The positions of the dimension that lie before a position of the factor.
  int64_t before(int64_t position) const {
    return dim.width *
           std::clamp<int64_t>(llvm::divideCeilSigned(position - dim.offset, dim.stride), 0,
                               extent / dim.width);
  }

  Dim dim;
  int64_t extent, factorExtent;
};

/// The cut whose blocks start where `bound` takes those of `cut`.
Placement withBounds(const Placement &cut, int64_t ranks, int64_t extent,
                     function_ref<int64_t(int64_t)> bound) {
  Shape bounds = boundsOf(cut.sizes.empty() ? defaultSizes(extent, ranks) : cut.sizes), sizes;
  llvm::transform(bounds, bounds.begin(), bound);
  for (int64_t rank : llvm::seq(ranks))
    sizes.push_back(bounds[rank + 1] - bounds[rank]);
  return Placement::shard(cut.dim, std::move(sizes));
}

/// A cut of `to` positions in the proportions of one of `from`.
Placement scaled(const Placement &cut, int64_t from, int64_t to) {
  if (cut.sizes.empty() || from == to)
    return cut;
  return withBounds(cut, std::ssize(cut.sizes), from, [&](int64_t position) {
    return std::llround(static_cast<double>(position) / static_cast<double>(from) *
                        static_cast<double>(to));
  });
}

/// Changes the nested cuts of a factor to those of a window, if any give each rank the same rows.
LogicalResult project(std::vector<Placement> &cuts, const Shape &ranks, const Window &window) {
  if (llvm::any_of(cuts, std::mem_fn(&Placement::permutes)) && !window.coversFactor())
    return failure();
  const Layout factor = *Layout::create(ranks, {window.factorExtent}, {cuts});
  if (cuts.front().isShard()) {
    cuts.front() = withBounds(cuts.front(), ranks.front(), window.factorExtent,
                              [&](int64_t position) { return window.before(position); });
    if (cuts.size() == 1)
      return success();
  }
  const Layout projected = *Layout::create(ranks, {window.extent}, {cuts});
  for (int64_t rank : llvm::seq(factor.ranks())) {
    const Part held = factor.part(rank);
    Spans wanted;
    for (Span span : held.dims.front())
      appendSpan(wanted, {window.before(span.start),
                          window.before(span.end()) - window.before(span.start)});
    if (projected.part(rank).dims.front() != wanted)
      return failure();
  }
  return success();
}

class Planner {
public:
  Planner(Grid &grid, const ShardingRule &rule, ArrayRef<const AxisUse *> uses, unsigned lead)
      : grid(grid), rule(rule), uses(uses) {
    for (int64_t axis : llvm::seq(grid.axes())) {
      if (uses[axis]->main.placement.isCut())
        cuts.push_back({axis, uses[axis]->main});
      if (uses[axis]->indexed)
        cuts.push_back({axis, *uses[axis]->indexed});
    }
    std::ranges::sort(cuts, {}, [&](const AxisCut &cut) {
      return std::tuple(cut.role.source != lead, cut.role.source, cut.role.depth, cut.axis);
    });
    countRequestsOnce();
  }

  std::optional<OpSharding> plan() const {
    OpSharding plan;
    for (auto [number, tensor] : llvm::enumerate(rule.operands))
      if (!plan.operands.emplace_back(place(tensor, number)) && tensor.type)
        return std::nullopt;
    for (const Tensor &tensor : rule.results)
      if (!plan.results.emplace_back(place(tensor, std::nullopt)))
        return std::nullopt;
    for (auto [use, ranks] : llvm::zip_equal(uses, grid.sizes())) {
      if (!use->main.placement.isCut() && !cutsIndexed(*use, rule.results.front()))
        plan.redundancy *= static_cast<double>(ranks);
      for (std::optional<unsigned> source :
           {use->indexed ? use->indexed->source : std::nullopt, use->main.source})
        if (source && !llvm::is_contained(plan.sources, *source))
          plan.sources.push_back(*source);
    }
    return plan;
  }

private:
  static bool cutsIndexed(const AxisUse &use, const Tensor &tensor) {
    return use.indexed && tensor.has(use.indexed->factor);
  }

  /// Owners that sum over requests hold either all the same ones, or all different ones.
  void countRequestsOnce() {
    const auto *summed = llvm::find_if(uses, [&](const AxisUse *use) {
      return use->indexed && use->main.placement.isCut() &&
             !rule.results.front().has(use->main.factor);
    });
    for (int64_t axis : llvm::seq(grid.axes()))
      if (summed != uses.end() && uses[axis]->indexed && !uses[axis]->main.placement.isCut())
        cuts.push_back({axis, {Placement::shard(0), (*summed)->main.factor}});
  }

  bool isCut(unsigned factor) const {
    return llvm::any_of(cuts, [&](const AxisCut &cut) { return cut.role.factor == factor; });
  }

  /// For a dimension of which an inner factor is cut. All blocks must be even.
  LogicalResult cutThroughFactors(const Dim &dim, int64_t number, Sharding &sharding) const {
    SmallVector<unsigned> factors = {*dim.factor};
    llvm::append_range(factors, dim.inner);
    bool isUsedUp = true;
    for (unsigned factor : factors) {
      int64_t positions = rule.factors[factor].extent;
      for (const AxisCut &cut : cuts) {
        if (cut.role.factor != factor)
          continue;
        const Placement &placement = cut.role.placement;
        const int64_t ranks = grid.sizes()[cut.axis];
        if (!isUsedUp || !placement.isShard() || !llvm::all_equal(placement.sizes) ||
            positions % ranks != 0)
          return failure();
        positions /= ranks;
        cutInnermost(sharding, cut.axis, Placement::shard(number));
      }
      isUsedUp &= positions == 1;
    }
    return success();
  }

  LogicalResult cutDimension(const Tensor &tensor, int64_t number, Sharding &sharding) const {
    const Dim &dim = tensor.dims[number];
    if (llvm::any_of(dim.inner, [&](unsigned factor) { return isCut(factor); }))
      return cutThroughFactors(dim, number, sharding);
    Shape axes, ranks;
    std::vector<Placement> nested;
    for (const AxisCut &cut : cuts) {
      if (cut.role.factor != dim.factor)
        continue;
      Placement &placement = nested.emplace_back(cut.role.placement);
      placement.dim = 0;
      if (nested.size() > 1)
        placement.sizes.clear();
      axes.push_back(cut.axis);
      ranks.push_back(grid.sizes()[cut.axis]);
    }
    if (nested.empty())
      return success();
    const Window window{dim, tensor.type.getDimSize(number), rule.factors[*dim.factor].extent};
    // Neighbours in the whole are none in a hashed part.
    if ((dim.slides || dim.needsRuns || !window.isFactor()) &&
        llvm::any_of(nested, std::mem_fn(&Placement::isHashed)))
      return failure();
    if (dim.slides)
      nested.front() = scaled(nested.front(), window.factorExtent, window.extent);
    else if (!window.isFactor() && failed(project(nested, ranks, window)))
      return failure();
    for (auto [axis, cut] : llvm::zip_equal(axes, nested)) {
      cut.dim = number;
      cutInnermost(sharding, axis, std::move(cut));
    }
    return success();
  }

  /// `operand` is absent for a result.
  ShardingAttr place(const Tensor &tensor, std::optional<unsigned> operand) const {
    if (!tensor.type)
      return {};
    Sharding sharding{std::vector<Placement>(grid.axes())};
    for (int64_t dim : llvm::seq(tensor.type.getRank()))
      if (failed(cutDimension(tensor, dim, sharding)))
        return {};
    for (auto [use, placement] : llvm::zip_equal(uses, sharding.placements)) {
      const Role &role = use->main;
      if (role.placement.isRoot() ||
          (role.placement.isPartial() && (!operand || role.terms[*operand])))
        placement = role.placement;
      if (!role.placement.isCut() || placement.isCut())
        continue;
      if (tensor.reduction)
        placement = Placement::partial(*tensor.reduction);
      else if (!operand)
        return {};
    }
    auto reductionOn = [&](int64_t axis) { return sharding.placements[axis].reduction; };
    if (!llvm::all_equal(llvm::map_to_vector(sharding.pendingAxes(), reductionOn)))
      return {};
    return grid.canonical(std::move(sharding), tensor.type);
  }

  Grid &grid;
  const ShardingRule &rule;
  ArrayRef<const AxisUse *> uses;
  /// Outermost first.
  SmallVector<AxisCut, 2> cuts;
};

} // namespace

Placement cutOfFactor(const Placement &cut, int64_t ranks, const Dim &dim, int64_t extent,
                      int64_t factorExtent) {
  if (dim.slides)
    return scaled(cut, extent, factorExtent);
  if (!cut.isShard() || Window{dim, extent, factorExtent}.isFactor())
    return cut;
  Placement moved = withBounds(cut, ranks, extent, [&](int64_t position) {
    const int64_t nearest = (position + dim.width / 2) / dim.width;
    return std::clamp<int64_t>(dim.offset + nearest * dim.stride, 0, factorExtent);
  });
  // What lies outside of the window goes to the ranks at its ends.
  const int64_t first = std::clamp<int64_t>(dim.offset, 0, factorExtent);
  moved.sizes.back() += factorExtent - first - total(moved.sizes);
  moved.sizes.front() += first;
  return moved;
}

std::optional<OpSharding> planFor(Grid &grid, const ShardingRule &rule,
                                  ArrayRef<const AxisUse *> uses, unsigned lead) {
  return Planner(grid, rule, uses, lead).plan();
}

} // namespace shardroute
