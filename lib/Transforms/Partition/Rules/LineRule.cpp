// The rules of the ops that work on each line along a dimension.

#include "Partition/Dealing.h"
#include "Partition/Rules/Columnsort.h"
#include "Support/FoldedAccess.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The spans of `dim` that each rank along its cuts holds.
std::vector<Spans> spansOfOwners(const Layout &layout, int64_t dim) {
  const RankGroups groups(layout.mesh(), layout.sharding().axesCutting(dim));
  std::vector<Spans> all;
  for (int64_t member : llvm::seq(groups.size()))
    all.push_back(layout.part(groups.rankAt(0, member)).dims[dim]);
  return all;
}

double linesOf(Grid &grid, RankedTensorType type, ShardingAttr sharding, int64_t dim) {
  const ShardingAttr whole =
      grid.replicatedAlong(sharding.getValue().axesCutting(dim), sharding, type);
  return grid.mostBytes(type, whole) /
         static_cast<double>(elementBytes(type) * std::max<int64_t>(type.getDimSize(dim), 1));
}

/// What reaches a rank if each of the others sends so much for each line.
template <typename Op>
double exchangedBytes(Op op, int64_t bytes, Grid &grid, const OpSharding &plan) {
  const Shape owners = plan.operands[0].getValue().axesCutting(op.getDim());
  return linesOf(grid, op.getInput().getType(), plan.operands[0], op.getDim()) *
         static_cast<double>(bytes * (RankGroups(grid.sizes(), owners).size() - 1));
}

/// A rank sums its own spans as if they were all, and adds the totals of the others' earlier ones.
class CutCumsum {
public:
  explicit CutCumsum(const LocalOp &local)
      : builder(local.builder), op(cast<CumsumOp>(local.op)), layout(local.operandLayout(0)),
        dim(op.getDim()), dims(op.getType().getRank()), owners(layout.sharding().axesCutting(dim)),
        spans(spansOfOwners(layout, dim)),
        wide(summingType(op.getType().getElementType(), /*widenF32=*/true)) {
    for (const Spans &held : spans)
      most = std::max(most, std::ssize(held));
  }

  Value build(Value input) {
    Value terms = input;
    if (wide != op.getType().getElementType())
      terms = arith::ExtFOp::create(builder, withElements(input.getType(), wide), input);
    Value totals = shardroute::build<AllGatherOp>(
        builder, totalsOf(terms), builder.axis(owners), 0,
        builder.getDenseI64ArrayAttr(Shape(spans.size(), most)), nullptr);
    SmallVector<Value> inputs = {shardroute::build<CumsumOp>(builder, terms, dim, op.getReverse())};
    inputs.append(most, sumsBefore(totals));
    const AffineMap all = builder.getMultiDimIdentityMap(dims);
    SmallVector<AffineMap> maps = {all};
    for (int64_t span : llvm::seq(most))
      maps.push_back(all.dropResult(dim).insertResult(builder.getAffineConstantExpr(span), 0));
    maps.push_back(all);
    Value empty =
        tensor::EmptyOp::create(builder, builder.extents(layout), op.getType().getElementType());
    return buildGeneric(
        builder, inputs, empty, maps, [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
          Value before = elements[1];
          for (int64_t span : llvm::seq<int64_t>(1, most))
            before = choose(inside,
                            isBelow(inside, Number::ofLoop(inside, dim), localStart(inside, span)),
                            before, elements[1 + span]);
          Value sum = add(inside, before, elements[0]);
          Type element = elements.back().getType();
          return element == wide ? sum : arith::TruncFOp::create(inside, element, sum);
        });
  }

private:
  static Value isBelow(ImplicitLocOpBuilder &inside, Number a, Number b) {
    return arith::CmpIOp::create(inside, arith::CmpIPredicate::slt, a.value(), b.value());
  }
  static Value choose(ImplicitLocOpBuilder &inside, Value condition, Value a, Value b) {
    return arith::SelectOp::create(inside, condition, a, b);
  }

  Value add(ImplicitLocOpBuilder &inside, Value a, Value b) const {
    if (isa<FloatType>(wide))
      return arith::AddFOp::create(inside, a, b);
    return wide.isInteger(1) ? Value(arith::OrIOp::create(inside, a, b))
                             : arith::AddIOp::create(inside, a, b);
  }

  /// What changes no sum, not even -0.0.
  Value identity(ImplicitLocOpBuilder &at) const {
    return arith::ConstantOp::create(at, isa<FloatType>(wide) ? at.getFloatAttr(wide, -0.0)
                                                              : at.getZeroAttr(wide));
  }

  /// A number that follows from the rank's place among the owners.
  Number byMember(ImplicitLocOpBuilder &inside,
                  function_ref<int64_t(int64_t member)> number) const {
    const RankGroups groups(layout.mesh(), owners);
    DenseMap<int64_t, int64_t> members;
    for (int64_t member : llvm::seq(groups.size()))
      members[groups.rankAt(0, member)] = member;
    return Number::of(
        inside, builder.byRank(owners, [&](int64_t rank) { return number(members.at(rank)); }));
  }

  Number localStart(ImplicitLocOpBuilder &inside, int64_t span) const {
    return byMember(inside, [&](int64_t member) {
      int64_t start = 0;
      for (Span earlier : ArrayRef(spans[member]).take_front(span))
        start += earlier.size;
      return start;
    });
  }

  /// A span that a rank lacks is empty, so any start will do.
  int64_t wholeStart(int64_t member, int64_t span) const {
    return span < std::ssize(spans[member]) ? spans[member][span].start : 0;
  }

  /// [span, line...], with the identity in it.
  Value startSums() const {
    SmallVector<OpFoldResult> extents = builder.extents(layout);
    extents.erase(extents.begin() + dim);
    extents.insert(extents.begin(), builder.getIndexAttr(most));
    Value empty = tensor::EmptyOp::create(builder, extents, wide);
    return linalg::FillOp::create(builder, identity(builder), empty).getResult(0);
  }

  Value totalsOf(Value terms) const {
    const AffineMap all = builder.getMultiDimIdentityMap(1 + dims);
    return buildGeneric(
        builder, terms, startSums(), {all.dropResult(0), all.dropResult(1 + dim)},
        [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
          if (most == 1)
            return add(inside, elements[1], elements[0]);
          const Number position = Number::ofLoop(inside, 1 + dim);
          Number span = position.constant(0);
          for (int64_t later : llvm::seq<int64_t>(1, most))
            span = position.ifBelow(localStart(inside, later), span, position.constant(later));
          Value isOwn = arith::CmpIOp::create(inside, arith::CmpIPredicate::eq, span.value(),
                                              Number::ofLoop(inside, 0).value());
          return add(inside, elements[1], choose(inside, isOwn, elements[0], identity(inside)));
        });
  }

  /// For each own span, the sum of the totals of the other ranks' spans that come before it.
  Value sumsBefore(Value totals) const {
    Shape starts;
    for (int64_t member : llvm::seq(std::ssize(spans)))
      for (int64_t span : llvm::seq(most))
        starts.push_back(wholeStart(member, span));
    Value list = arith::ConstantOp::create(builder, builder.getI64TensorAttr(starts));
    // The loops are over the own spans, all spans, and the lines.
    const AffineMap all = builder.getMultiDimIdentityMap(1 + dims);
    return buildGeneric(
        builder, {list, totals}, startSums(),
        {all.getSubMap(1), all.dropResult(0), all.dropResult(1)},
        [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
          const Number ownSpan = Number::ofLoop(inside, 0), theirs(inside, elements[0]);
          Number own = byMember(inside, [&](int64_t member) { return wholeStart(member, 0); });
          for (int64_t span : llvm::seq<int64_t>(1, most))
            own = ownSpan.ifBelow(own.constant(span), own, byMember(inside, [&](int64_t member) {
                                    return wholeStart(member, span);
                                  }));
          const Number self = byMember(inside, [](int64_t member) { return member; });
          Value isForeign = arith::CmpIOp::create(
              inside, arith::CmpIPredicate::ne,
              (Number::ofLoop(inside, 1) / own.constant(most)).value(), self.value());
          Value isBefore = reverse ? isBelow(inside, own, theirs) : isBelow(inside, theirs, own);
          Value counts = arith::AndIOp::create(inside, isForeign, isBefore);
          return add(inside, elements[2], choose(inside, counts, elements[1], identity(inside)));
        });
  }

  PartBuilder &builder;
  CumsumOp op;
  const Layout &layout;
  int64_t dim, dims;
  bool reverse = op.getReverse();
  Shape owners;
  std::vector<Spans> spans;
  Type wide;
  /// The spans of the rank that has the most.
  int64_t most = 1;
};

ShardingRule ruleFor(CumsumOp op) {
  ShardingRule rule = ShardingRule::alike(op->getOperandTypes(), op->getResultTypes());
  rule.allowsAbsence = false;
  rule.operands[0].dims[op.getDim()].needsRuns = true;
  rule.exchangedBytes = std::bind_front(exchangedBytes<CumsumOp>, op, sizeof(double));
  rule.build = [dim = op.getDim()](const LocalOp &local) {
    if (local.plan.operands[0].getValue().axesCutting(dim).empty())
      return local.clone();
    return local.builder.castTo(local.resultTypes[0], CutCumsum(local).build(local.operands[0]))
        .getDefiningOp();
  };
  return rule;
}

/// The results are whole along `dim`.
ShardingRule alongUncut(Operation *op, int64_t dim) {
  ShardingRule rule = ShardingRule::alike(op->getOperandTypes(), op->getResultTypes());
  rule.allowsAbsence = false;
  rule.factors[dim].extent = rule.operands[0].type.getDimSize(dim);
  for (ShardingRule::Tensor &result : rule.results)
    result.dims[dim] = {};
  return rule;
}

ShardingRule withWholeLines(Operation *op) {
  const int64_t dim = op->getAttrOfType<IntegerAttr>("dim").getInt();
  ShardingRule rule = alongUncut(op, dim);
  rule.operands[0].dims[dim] = {};
  return rule;
}

double bytesToSort(ArgsortOp op, Grid &grid, const OpSharding &plan) {
  constexpr int64_t smallColumn = 4096, positionBytes = sizeof(int64_t);
  const RankedTensorType input = op.getInput().getType();
  Shape others = input.getShape().vec();
  others[op.getDim()] = 1;
  const bool canDealLines = std::ranges::max(others) >= product(grid.sizes());
  // Half a position for each element that a rank sorts is enough to deal out lines that would be
  // assembled, and too little to cut a tensor whose result all ranks want.
  const double work = canDealLines ? grid.mostBytes(op.getType(), plan.results[0]) / 2 : 0;
  const auto ranks =
      RankGroups(grid.sizes(), plan.operands[0].getValue().axesCutting(op.getDim())).size();
  const double lines = linesOf(grid, input, plan.operands[0], op.getDim());
  if (ranks == 1 || lines == 0)
    return work;
  const int64_t extent = input.getDimSize(op.getDim()), bytes = elementBytes(input);
  const int64_t own = llvm::divideCeilSigned(extent, ranks), length = columnLength(own, ranks);
  const int64_t moved = length * (3 * (bytes + positionBytes) + positionBytes);
  // On a few ranks, assembling a line would move less. But each would then hold and sort all of it.
  const bool isPreferred = !canDealLines && length <= std::max(2 * own, smallColumn);
  return work + lines * static_cast<double>(
                            isPreferred ? std::min(moved, (extent - own) * bytes / 2) : moved);
}

ShardingRule ruleFor(ArgsortOp op) {
  const int64_t dim = op.getDim();
  if (op.getType().getShape() != op.getInput().getType().getShape() ||
      op.getType().getNumElements() == 0)
    return withWholeLines(op);
  ShardingRule rule = ShardingRule::alike(op->getOperandTypes(), op->getResultTypes());
  rule.allowsAbsence = false;
  rule.exchangedBytes = std::bind_front(bytesToSort, op);
  rule.build = [dim](const LocalOp &local) {
    return local.plan.operands[0].getValue().axesCutting(dim).empty()
               ? LocalResults(local.clone())
               : LocalResults(SmallVector<Value, 2>{buildColumnsort(local)});
  };
  return rule;
}

/// All ranks get the largest of each, and choose among those.
LocalResults buildTopK(const LocalOp &local) {
  auto op = cast<TopKOp>(local.op);
  PartBuilder &builder = local.builder;
  const Layout &layout = local.operandLayout(0);
  const int64_t dim = op.getDim(), k = op.getK();
  const Shape owners = layout.sharding().axesCutting(dim);
  if (owners.empty())
    return local.clone();

  auto keptBy = [&](int64_t rank) { return std::min(k, layout.part(rank).shape()[dim]); };
  auto [values, own] = buildLargest(builder, local.operands[0], dim, k);
  SmallVector<OpFoldResult> extents = builder.extents(layout);
  extents[dim] = builder.byRank(owners, keptBy);
  Value positions = buildGeneric(
      builder, own, tensor::EmptyOp::create(builder, extents, builder.getI64Type()), {},
      [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
        return wholePosition(builder, inside, layout, dim, {inside, elements[0]}).value();
      });
  for (Value *candidates : {&values, &positions})
    *candidates = build<AllGatherOp>(builder, *candidates, builder.axis(owners), dim,
                                     builder.table(owners, keptBy), nullptr);

  auto pick = [&](Value from, Value chosen) -> Value {
    return build<TakeAlongOp>(builder, from, chosen, dim, /*wrap=*/false, nullptr);
  };
  // Of equal elements, the first in the whole line must come first.
  if (llvm::any_of(owners,
                   [&](int64_t axis) { return layout.sharding().placements[axis].permutes(); })) {
    Value order = build<ArgsortOp>(builder, positions, dim, /*descending=*/false, nullptr);
    values = pick(values, order);
    positions = pick(positions, order);
  }
  const auto [largest, chosen] = buildLargest(builder, values, dim, k);
  return LocalResults({builder.castTo(local.resultTypes[0], largest),
                       builder.castTo(local.resultTypes[1], pick(positions, chosen))});
}

ShardingRule ruleFor(TopKOp op) {
  ShardingRule rule = alongUncut(op, op.getDim());
  rule.factors[op.getDim()].kind = ShardingRule::Factor::Kind::Indexed;
  const int64_t candidateBytes = elementBytes(op.getInput().getType()) + int64_t{sizeof(int64_t)};
  rule.exchangedBytes = std::bind_front(exchangedBytes<TopKOp>, op, op.getK() * candidateBytes);
  rule.build = buildTopK;
  return rule;
}

} // namespace

std::optional<ShardingRule> lineRule(Operation *op) {
  if (!op->hasTrait<trait::AlongDim>())
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, ShardingRule>(op)
      .Case<ArgsortOp, CumsumOp, TopKOp>([](auto typed) { return ruleFor(typed); })
      .Default([](Operation *other) { return withWholeLines(other); });
}

} // namespace shardroute
