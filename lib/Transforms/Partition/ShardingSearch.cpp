#include "Partition/ShardingSearch.h"

#include "Partition/Rules/Linearity.h"

using namespace mlir;

namespace shardroute {
namespace {

using Kind = ShardingRule::Factor::Kind;

/// Keeps the time linear for an op with very many operands.
constexpr size_t mostSuggestions = 8;
/// The depth of a cut that no tensor has yet.
constexpr int64_t innermost = INT64_MAX;

} // namespace

ShardingSearch::ShardingSearch(Grid &grid, const ShardingRule &rule)
    : grid(grid), rule(rule), axes(grid.axes()) {}

const ShardingRule::Tensor &ShardingSearch::tensor(unsigned number) const {
  return number < rule.operands.size() ? rule.operands[number]
                                       : rule.results[number - rule.operands.size()];
}

void ShardingSearch::addCut(int64_t axis, Role role) {
  const Kind kind = rule.factors[role.factor].kind;
  // Rows that are summed over requests need owners, even if the table has none.
  if (kind == Kind::Request && !rule.results.front().has(role.factor))
    for (auto [factor, described] : llvm::enumerate(rule.factors))
      if (described.kind == Kind::Indexed)
        addCut(axis,
               {Placement::shard(0), static_cast<unsigned>(factor), {}, role.source, role.depth});
  (kind == Kind::Indexed ? axes[axis].indexed : axes[axis].main).push_back(std::move(role));
}

void ShardingSearch::suggestCut(unsigned number, int64_t axis, const Sharding &sharding) {
  const ShardingRule::Tensor &placed = tensor(number);
  const Placement &cut = sharding.placements[axis];
  const ShardingRule::Dim &dim = placed.dims[cut.dim];
  if (!rule.canCut(dim)) {
    if (dim.factor)
      addCut(axis, {cut, *dim.factor, {}, number});
    // Cutting another dimension moves far less than assembling this one.
    for (const ShardingRule::Dim &other : placed.dims)
      if (number < rule.operands.size() && rule.canCut(other) &&
          rule.factors[*other.factor].extent > 1)
        addCut(axis, {Placement::shard(0), *other.factor, {}, number, innermost});
    return;
  }
  const Shape nested = sharding.axesCutting(cut.dim);
  const int64_t depth = llvm::find(nested, axis) - nested.begin();
  // The axes outside of this one may have used up the first factors.
  int64_t blocks = 1, positions = rule.factors[*dim.factor].extent;
  for (int64_t outer : ArrayRef(nested).take_front(depth))
    blocks *= grid.sizes()[outer];
  for (unsigned factor : dim.inner) {
    const int64_t before = std::exchange(positions, positions * rule.factors[factor].extent);
    if (before <= blocks && blocks < positions)
      addCut(axis, {Placement::shard(0), factor, {}, number, depth});
  }
  const Placement adopted =
      depth > 0 ? cut
                : cutOfFactor(cut, grid.sizes()[axis], dim, placed.type.getDimSize(cut.dim),
                              rule.factors[*dim.factor].extent);
  addCut(axis, {adopted, *dim.factor, {}, number, depth});
  // Halos serve a zigzag in one collective, which a detour through blocks would not.
  auto slides = [&](const ShardingRule::Tensor &operand) {
    return llvm::any_of(operand.dims,
                        [&](const auto &own) { return own.slides && own.factor == dim.factor; });
  };
  if (adopted != cut || cut.isHashed() || (cut.permutes() && llvm::none_of(rule.operands, slides)))
    addCut(axis, {Placement::shard(0), *dim.factor, {}, number, depth});
}

void ShardingSearch::suggestRoot(unsigned number, int64_t axis, int64_t root) {
  if (rule.allowsAbsence) {
    axes[axis].main.push_back({Placement::onRoot(root), 0, {}, number});
    return;
  }
  // A cut that gives the root everything has the same elements in the same places.
  for (const ShardingRule::Dim &dim : tensor(number).dims) {
    if (!rule.canCut(dim))
      continue;
    Shape sizes(grid.sizes()[axis], 0);
    sizes[root] = rule.factors[*dim.factor].extent;
    addCut(axis, {Placement::shard(0, std::move(sizes)), *dim.factor, {}, number, -1});
  }
}

void ShardingSearch::suggest(unsigned number, ShardingAttr suggested) {
  if (suggested == grid.replicated())
    return;
  const Sharding &sharding = suggested.getValue();
  const Shape pending = sharding.pendingAxes();
  // Finishing a sum of halves one axis at a time would round it twice.
  if (number < rule.operands.size() &&
      (pending.size() == 1 || !isNarrowFloat(tensor(number).type))) {
    for (int64_t axis : pending) {
      auto &operands = axes[axis].pending[static_cast<size_t>(sharding.placements[axis].reduction)];
      operands.resize(rule.operands.size());
      operands.set(number);
    }
  }
  auto repeats = [&](const std::pair<unsigned, ShardingAttr> &earlier) {
    return earlier.second == suggested && tensor(earlier.first).dims == tensor(number).dims;
  };
  // Results come last, and must still be heard.
  const size_t limit = number < rule.operands.size() ? mostSuggestions : 2 * mostSuggestions;
  if (suggestions.size() >= limit || llvm::any_of(suggestions, repeats))
    return;
  suggestions.emplace_back(number, suggested);
  for (int64_t axis : llvm::seq(grid.axes())) {
    if (const Placement &placement = sharding.placements[axis]; placement.isCut())
      suggestCut(number, axis, sharding);
    else if (placement.isRoot())
      suggestRoot(number, axis, placement.root);
  }
}

void ShardingSearch::suggestEveryCut() {
  auto runsAlong = [&](unsigned factor) {
    auto has = [&](const ShardingRule::Tensor &tensor) { return tensor.has(factor); };
    return llvm::any_of(rule.operands, has) || llvm::any_of(rule.results, has);
  };
  for (auto [axis, ranks] : llvm::enumerate(grid.sizes()))
    for (auto [factor, described] : llvm::enumerate(rule.factors))
      if (ranks > 1 && described.extent >= ranks && !described.isInner && runsAlong(factor))
        addCut(static_cast<int64_t>(axis),
               {Placement::shard(0), static_cast<unsigned>(factor), {}, std::nullopt, innermost});
}

void ShardingSearch::addPending(Axis &axis, Reduction reduction) const {
  const llvm::SmallBitVector &pending = axis.pending[static_cast<size_t>(reduction)];
  if (pending.none() || !rule.isLinear)
    return;
  llvm::SmallBitVector starts(pending.size()), all(pending.size());
  for (auto [number, operand] : llvm::enumerate(rule.operands)) {
    all[number] = operand.type && !operand.unread;
    starts[number] = all[number] && operand.reduction;
  }
  auto tryTerms = [&](const llvm::SmallBitVector &terms) {
    const bool linear = rule.isLinear(terms, reduction);
    if (linear)
      axis.main.push_back(
          {Placement::partial(reduction), 0, terms, (terms & pending).find_first()});
    return linear;
  };
  if (tryTerms(pending) || tryTerms(pending | starts) || tryTerms(all))
    return;
  // A product is linear in either factor, and a gather in its table.
  for (unsigned number : pending.set_bits()) {
    llvm::SmallBitVector terms = starts;
    tryTerms(terms.set(number));
  }
}

SmallVector<AxisUse, 4> ShardingSearch::usesOf(Axis &axis) const {
  for (Reduction reduction : {Reduction::Sum, Reduction::Max, Reduction::Min})
    addPending(axis, reduction);
  SmallVector<AxisUse, 4> uses;
  for (const Role &indexed : axis.indexed) {
    for (const Role &main : axis.main)
      if (main.placement.isCut() && rule.factors[main.factor].kind == Kind::Request)
        uses.push_back({main, indexed});
    uses.push_back({{}, indexed});
  }
  for (const Role &main : axis.main)
    uses.push_back({main});
  uses.emplace_back();
  return uses;
}

// All combinations would be exponential in the axes. So this starts from each suggestion as a
// whole, and then improves the best one axis at a time.
std::pair<OpSharding, Score> ShardingSearch::best(function_ref<Score(const OpSharding &)> scoreOf) {
  SmallVector<SmallVector<AxisUse, 4>, 2> options;
  for (Axis &axis : axes)
    options.push_back(usesOf(axis));
  using Choice = std::pair<SmallVector<const AxisUse *, 4>, unsigned>;
  std::optional<std::pair<OpSharding, Score>> best;
  Choice chosen;
  SmallVector<Choice> tried;
  auto consider = [&](const Choice &choice) {
    if (llvm::is_contained(tried, choice))
      return;
    tried.push_back(choice);
    std::optional<OpSharding> plan = planFor(grid, rule, choice.first, choice.second);
    if (!plan)
      return;
    if (const Score score = scoreOf(*plan); !best || score < best->second) {
      best.emplace(std::move(*plan), score);
      chosen = choice;
    }
  };

  for (unsigned lead : llvm::make_first_range(suggestions)) {
    auto fromLead = [&](const SmallVector<AxisUse, 4> &uses) {
      const auto *found = llvm::find_if(uses, [&](const AxisUse &use) {
        return use.main.source == lead || (use.indexed && use.indexed->source == lead);
      });
      return found == uses.end() ? uses.begin() : found;
    };
    consider({llvm::map_to_vector<4>(options, fromLead), lead});
  }
  if (!best)
    consider({llvm::map_to_vector<4>(options, [](const auto &uses) { return &uses.back(); }), 0});
  for (Choice before; before != chosen;) {
    before = chosen;
    for (auto [axis, uses] : llvm::enumerate(options)) {
      for (const AxisUse &use : uses) {
        Choice changed = chosen;
        changed.first[axis] = &use;
        consider(changed);
      }
    }
  }
  return std::move(*best);
}

} // namespace shardroute
