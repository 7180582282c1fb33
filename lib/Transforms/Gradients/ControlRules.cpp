// The adjoints of loops and branches. Each computes its body's values again, so that a loop keeps
// only what it carries into each iteration.

#include "Gradients/Pullback.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

SmallVector<Value> wantedCaptures(Operation *op, const Pullback &pullback) {
  return llvm::filter_to_vector(capturesOf(op), [&](Value value) { return pullback.wants(value); });
}

/// Appends a copy of the body and its adjoint, and yields the cotangents of `carried` and
/// `captured`. The latter add to `sums`. A result's cotangent may be null.
LogicalResult pullBackBody(Pullback &outer, Block &body, IRMapping mapping, ValueRange cotangents,
                           ValueRange carried, ValueRange captured, ValueRange sums) {
  ImplicitLocOpBuilder &builder = outer.builder;
  SmallVector<Operation *> copies;
  for (Operation &op : body.without_terminator())
    copies.push_back(builder.clone(op, mapping));
  SmallVector<Value> sources =
      llvm::map_to_vector(carried, [&](Value value) { return mapping.lookup(value); });
  llvm::append_range(sources, captured);
  Pullback inner(builder, copies, sources);
  inner.widensF32 = outer.widensF32;
  for (auto [value, sum] : llvm::zip_equal(captured, sums))
    inner.replace(value, sum);
  for (auto [yielded, cotangent] : llvm::zip_equal(body.getTerminator()->getOperands(), cotangents))
    inner.add(mapping.lookupOrDefault(yielded), cotangent);
  const LogicalResult outcome = inner.run();
  scf::YieldOp::create(builder, llvm::map_to_vector(sources, [&](Value source) {
                         return inner.cotangentOrZeros(source);
                       }));
  eraseUnused(opsFrom(*builder.getBlock()));
  return outcome;
}

LogicalResult pullBackBranch(scf::IfOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  const SmallVector<Value> captured = wantedCaptures(op, pullback);
  const SmallVector<Value> sums =
      llvm::map_to_vector(captured, [&](Value value) { return pullback.cotangentOrZeros(value); });
  const SmallVector<Value> cotangents = llvm::map_to_vector(
      op.getResults(), [&](Value result) { return pullback.cotangentOf(result); });
  auto adjoint = scf::IfOp::create(builder, ValueRange(sums).getTypes(), op.getCondition(),
                                   /*withElseRegion=*/true);
  for (auto [side, ofAdjoint] : llvm::zip_equal(op->getRegions(), adjoint->getRegions())) {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(&ofAdjoint.front());
    if (failed(pullBackBody(pullback, side.front(), {}, cotangents, {}, captured, sums)))
      return failure();
  }
  for (auto [value, sum] : llvm::zip_equal(captured, adjoint.getResults()))
    pullback.replace(value, sum);
  return success();
}

/// The values of one type that a loop has had, as a tensor with a first dimension for its trips.
class Tape {
public:
  Tape(Type type, int64_t trips) : ofOne(dyn_cast<RankedTensorType>(type)) {
    Shape shape = {trips};
    if (ofOne)
      llvm::append_range(shape, ofOne.getShape());
    this->type = RankedTensorType::get(shape, ofOne ? ofOne.getElementType() : type);
  }

  Value read(ImplicitLocOpBuilder &builder, Value tape, Value trip) const {
    if (!ofOne)
      return tensor::ExtractOp::create(builder, tape, trip);
    const auto [offsets, sizes, strides] = sliceAt(builder, trip);
    return tensor::ExtractSliceOp::create(builder, ofOne, tape, offsets, sizes, strides);
  }

  Value write(ImplicitLocOpBuilder &builder, Value tape, Value trip, Value value) const {
    if (!ofOne)
      return tensor::InsertOp::create(builder, value, tape, trip);
    const auto [offsets, sizes, strides] = sliceAt(builder, trip);
    return tensor::InsertSliceOp::create(builder, value, tape, offsets, sizes, strides);
  }

  RankedTensorType type;

private:
  std::array<SmallVector<OpFoldResult>, 3> sliceAt(Builder &builder, Value trip) const {
    SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0)),
        sizes = getAsIndexOpFoldResult(builder.getContext(), type.getShape());
    offsets.front() = trip;
    sizes.front() = builder.getIndexAttr(1);
    return {offsets, sizes, SmallVector<OpFoldResult>(type.getRank(), builder.getIndexAttr(1))};
  }

  RankedTensorType ofOne;
};

class LoopAdjoint {
public:
  LoopAdjoint(scf::ForOp op, Pullback &pullback, int64_t trips)
      : op(op), pullback(pullback), builder(pullback.builder), trips(trips),
        captured(wantedCaptures(op, pullback)), carried(wantedCarried()) {}

  LogicalResult build() {
    SmallVector<Value> inits;
    for (Value argument : carried)
      inits.push_back(
          pullback.cotangentOrZeros(op.getTiedLoopResult(cast<BlockArgument>(argument))));
    for (Value value : captured)
      inits.push_back(pullback.cotangentOrZeros(value));
    // Which of them are read is known only once the adjoint has been built.
    for (Value argument : op.getRegionIterArgs())
      tapes.push_back(
          tensor::EmptyOp::create(builder, Tape(argument.getType(), trips).type, ValueRange()));
    Value zero = number(0), end = number(trips), one = number(1);
    auto adjoint = scf::ForOp::create(builder, zero, end, one, inits);
    const LogicalResult outcome = buildBody(adjoint);

    for (auto [value, sum] :
         llvm::zip_equal(captured, adjoint.getResults().drop_front(carried.size())))
      pullback.replace(value, sum);
    for (auto [argument, sum] : llvm::zip(carried, adjoint.getResults()))
      pullback.add(op.getTiedLoopInit(cast<BlockArgument>(argument))->get(), sum);
    record();
    return outcome;
  }

private:
  Value number(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  Value castTo(Type type, Value scalar) {
    return scalar.getType() == type ? scalar : arith::IndexCastOp::create(builder, type, scalar);
  }

  /// Those that depend on a source in any iteration.
  SmallVector<Value> wantedCarried() {
    llvm::SetVector<Value> sources(llvm::from_range, captured);
    for (auto [argument, init] : llvm::zip_equal(op.getRegionIterArgs(), op.getInitArgs()))
      if (pullback.wants(init))
        sources.insert(argument);
    for (size_t known = 0; std::exchange(known, sources.size()) != sources.size();) {
      const Pullback body(builder, opsFrom(*op.getBody()), sources.getArrayRef());
      for (auto [argument, yielded] :
           llvm::zip_equal(op.getRegionIterArgs(), op.getYieldedValues()))
        if (body.wants(yielded))
          sources.insert(argument);
    }
    return llvm::to_vector(sources.getArrayRef().drop_front(captured.size()));
  }

  LogicalResult buildBody(scf::ForOp adjoint) {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(adjoint.getBody());
    Value trip = arith::SubIOp::create(builder, number(trips - 1), adjoint.getInductionVar());
    IRMapping mapping;
    Value passed =
        builder.createOrFold<arith::MulIOp>(castTo(op.getStep().getType(), trip), op.getStep());
    mapping.map(op.getInductionVar(),
                builder.createOrFold<arith::AddIOp>(passed, op.getLowerBound()));
    for (auto [argument, tape] : llvm::zip_equal(op.getRegionIterArgs(), tapes))
      mapping.map(argument, Tape(argument.getType(), trips).read(builder, tape, trip));
    SmallVector<Value> cotangents(op.getNumResults());
    for (auto [argument, cotangent] : llvm::zip(carried, adjoint.getRegionIterArgs()))
      cotangents[op.getTiedLoopResult(cast<BlockArgument>(argument)).getResultNumber()] = cotangent;
    return pullBackBody(pullback, *op.getBody(), mapping, cotangents, carried, captured,
                        adjoint.getRegionIterArgs().drop_front(carried.size()));
  }

  /// Puts a loop in the op's place that also writes the tapes which are read.
  void record() {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(op);
    SmallVector<Value> inits = op.getInitArgs();
    SmallVector<std::pair<Value, Value>> recorded;
    for (auto [argument, tape] : llvm::zip_equal(op.getRegionIterArgs(), tapes)) {
      if (tape.use_empty())
        continue;
      recorded.emplace_back(argument, tape);
      inits.push_back(builder.clone(*tape.getDefiningOp())->getResult(0));
    }
    if (recorded.empty())
      return;
    auto loop = scf::ForOp::create(builder, op.getLowerBound(), op.getUpperBound(), op.getStep(),
                                   inits, nullptr, op.getUnsignedCmp());
    loop.getRegion().takeBody(op.getRegion());
    Block *body = loop.getBody();
    builder.setInsertionPointToStart(body);
    Value passed = builder.createOrFold<arith::SubIOp>(body->getArgument(0), loop.getLowerBound());
    Value trip = castTo(builder.getIndexType(),
                        builder.createOrFold<arith::DivUIOp>(passed, loop.getStep()));
    for (auto [argument, tape] : recorded) {
      Value before = body->addArgument(tape.getType(), op.getLoc());
      Operation *yield = body->getTerminator();
      tape.replaceAllUsesWith(loop.getResult(yield->getNumOperands()));
      yield->insertOperands(yield->getNumOperands(),
                            Tape(argument.getType(), trips).write(builder, before, trip, argument));
    }
    op->replaceAllUsesWith(loop.getResults().take_front(op.getNumResults()));
    pullback.retire(op);
  }

  scf::ForOp op;
  Pullback &pullback;
  ImplicitLocOpBuilder &builder;
  int64_t trips;
  SmallVector<Value> captured, carried, tapes;
};

LogicalResult pullBackLoop(scf::ForOp op, Pullback &pullback) {
  if (!op->getParentOfType<func::FuncOp>() || op->getParentOfType<linalg::LinalgOp>())
    return op.emitError(
        "scf.for is within a linalg op, but has a gradient rule only outside of one");
  const std::optional<APInt> trips = op.getStaticTripCount();
  if (!trips)
    return op.emitError("scf.for has bounds that are no constants, but its gradient needs the "
                        "number of its trips");
  if (!trips->isZero())
    return LoopAdjoint(op, pullback, static_cast<int64_t>(trips->getZExtValue())).build();
  for (auto [init, result] : llvm::zip_equal(op.getInitArgs(), op.getResults()))
    pullback.add(init, pullback.cotangentOf(result));
  return success();
}

} // namespace

void addControlRules(RuleTable &rules) {
  rules.add<scf::ForOp>(pullBackLoop);
  rules.add<scf::IfOp>(pullBackBranch);
}

} // namespace shardroute::gradients
