// A tensor that a `linalg` op reads within its body becomes one of its inputs: as it is where an
// indexing map can say what is read, and otherwise through an index op.

#include "Intake/Positions.h"

#include "Support/IndexingMaps.h"
#include "Support/Number.h"
#include "Support/Structured.h"
#include "Support/Windows.h"

using namespace mlir;

namespace shardroute {
namespace {

using Loops = SmallVector<unsigned>;

/// The position as a function of the loops' counters, or null.
AffineExpr asAffine(Value position) {
  MLIRContext *context = position.getContext();
  if (const std::optional<int64_t> number = getConstantIntValue(position))
    return std::abs(*number / 2) < INT32_MAX ? getAffineConstantExpr(*number, context) : nullptr;
  Operation *op = position.getDefiningOp();
  if (auto index = dyn_cast_or_null<linalg::IndexOp>(op))
    return getAffineDimExpr(index.getDim(), context);
  // Following only values with one user, or leaves, keeps this linear in the body.
  auto ofOperand = [&](unsigned number) {
    Value operand = op->getOperand(number);
    Operation *maker = operand.getDefiningOp();
    return operand.hasOneUse() || (maker && maker->getNumOperands() == 0) ? asAffine(operand)
                                                                          : nullptr;
  };
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  const AffineExpr left = ofOperand(0), right = ofOperand(1);
  if (!left || !right || (isa<arith::MulIOp>(op) && !isa<AffineConstantExpr>(right)))
    return {};
  return isa<arith::AddIOp>(op)   ? left + right
         : isa<arith::SubIOp>(op) ? left - right
                                  : left * right;
}

/// One read of a tensor. Its dimensions end up with a position in an indexing map each.
class Read {
public:
  Read(linalg::LinalgOp op, tensor::ExtractOp read)
      : op(op), read(read), builder(read.getLoc(), op), extents(op.getStaticLoopRanges()),
        tensor(read.getTensor()), positions(llvm::map_to_vector(read.getIndices(), asAffine)) {}

  /// For positions that follow from the counters. Returns false if they are better left to the
  /// body.
  bool takeComputed() {
    SmallVector<std::pair<int64_t, Loops>> indexed;
    llvm::SmallBitVector used(extents.size());
    for (auto [dim, position, extent] : llvm::enumerate(positions, shape())) {
      if (position && findStrayPosition(position, extents, extent))
        return false;
      const std::optional<Loops> loops = loopsOf(read.getIndices()[dim]);
      if (position && (goesForward(position) || loops->size() > 1))
        continue;
      if (!loops || loops->size() != 1 || used.test(loops->front()))
        return false;
      used.set(loops->front());
      indexed.emplace_back(dim, *loops);
    }
    for (const auto &[dim, loops] : indexed) {
      tensor = buildRead(builder, tensor, indexOf(dim, loops), dim);
      positions[dim] = builder.getAffineDimExpr(loops.front());
    }
    return true;
  }

  /// Dimensions stay as they are, from both ends, while a loop of their own runs over all of them.
  void takeFromData() {
    if (takeAlong())
      return;
    size_t first = 0, last = positions.size();
    auto isWhole = [&](size_t dim) {
      auto loop = dyn_cast_or_null<AffineDimExpr>(positions[dim]);
      SmallVector<Value> others = read.getIndices();
      others.erase(others.begin() + dim);
      return loop && extents[loop.getPosition()] == shape()[dim] &&
             !llvm::is_contained(*loopsOf(others), loop.getPosition());
    };
    while (isWhole(first))
      ++first;
    while (isWhole(last - 1))
      --last;
    const Loops entries = *loopsOf(read.getIndices().slice(first, last - first));
    const SmallVector<Value> indices = llvm::map_to_vector(
        llvm::seq(first, last), [&](size_t dim) { return indexOf(dim, entries); });
    tensor = buildRead(builder, tensor, indices, static_cast<int64_t>(first));
    positions.erase(positions.begin() + first, positions.begin() + last);
    positions.insert(positions.begin() + first, entries.size(), {});
    for (auto [number, loop] : llvm::enumerate(entries))
      positions[first + number] = builder.getAffineDimExpr(loop);
  }

  linalg::LinalgOp finish(DenseSet<Value> &fromData) {
    SmallVector<Value> inputs = op.getDpsInputs();
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.insert(maps.begin() + inputs.size(),
                AffineMap::get(extents.size(), 0, positions, op.getContext()));
    Value element = op.getBlock()->insertArgument(inputs.size(), read.getType(), read.getLoc());
    inputs.push_back(tensor);
    fromData.erase(read);
    fromData.insert(element);
    replaceWithValue(read, element);
    dropUnused(inputs, maps, fromData);
    auto generic = linalg::GenericOp::create(builder, op.getLoc(), op->getResultTypes(), inputs,
                                             op.getDpsInits(), maps, op.getIteratorTypesArray());
    generic.getRegion().takeBody(op->getRegion(0));
    op->replaceAllUsesWith(generic);
    op.erase();
    return generic;
  }

private:
  ArrayRef<int64_t> shape() { return read.getTensor().getType().getShape(); }

  /// An op that is left with only a copy can then go.
  void dropUnused(SmallVector<Value> &inputs, SmallVector<AffineMap> &maps,
                  DenseSet<Value> &fromData) {
    Block &body = *op.getBlock();
    for (Operation &step : llvm::make_early_inc_range(llvm::reverse(body))) {
      if (step.getNumRegions() == 0 && step.getNumResults() == 1 && isOpTriviallyDead(&step)) {
        fromData.erase(step.getResult(0));
        step.erase();
      }
    }
    for (size_t number : llvm::reverse(llvm::seq(inputs.size()))) {
      SmallVector<AffineMap> others = maps;
      others.erase(others.begin() + number);
      // The extents of the loops must still follow from the operands.
      if (!body.getArgument(number).use_empty() ||
          !inversePermutation(concatAffineMaps(others, op.getContext())))
        continue;
      maps = others;
      inputs.erase(inputs.begin() + number);
      fromData.erase(body.getArgument(number));
      body.eraseArgument(number);
    }
  }

  bool goesForward(AffineExpr position) const {
    return llvm::all_of(LinearPosition::of(position, extents.size())->coefficients,
                        [](int64_t coefficient) { return coefficient >= 0; });
  }

  /// As in `torch.gather`, where the index runs along other dimensions of the tensor too.
  bool takeAlong() {
    const size_t dim = llvm::find(positions, AffineExpr()) - positions.begin();
    Loops loops, own = *loopsOf(read.getIndices()[dim]);
    const size_t all = own.size();
    for (auto [other, position, extent] : llvm::enumerate(positions, shape())) {
      auto loop = dyn_cast_or_null<AffineDimExpr>(position);
      if (other == dim)
        continue;
      if (!loop || llvm::is_contained(loops, loop.getPosition()) ||
          extents[loop.getPosition()] > extent)
        return false;
      llvm::erase(own, loops.emplace_back(loop.getPosition()));
    }
    if (own.size() == all || own.size() > 1)
      return false;
    loops.insert(loops.begin() + dim, own.empty() ? noLoop : own.front());
    tensor = buildRead(builder, tensor, indexOf(dim, loops), static_cast<int64_t>(dim),
                       /*isPerElement=*/true);
    positions[dim] =
        own.empty() ? builder.getAffineConstantExpr(0) : builder.getAffineDimExpr(own.front());
    return true;
  }

  /// Those on which the scalars depend, in their order. Nothing if the body cannot be sliced.
  std::optional<Loops> loopsOf(ValueRange scalars) {
    const std::optional<llvm::SetVector<Value>> slice = sliceOfBody(*op.getBlock(), scalars);
    if (!slice)
      return std::nullopt;
    auto dependsOn = [&](unsigned loop, Value value) {
      if (auto element = dyn_cast<BlockArgument>(value))
        return op.getMatchingIndexingMap(op.getMatchingOpOperand(element)).isFunctionOfDim(loop);
      auto index = value.getDefiningOp<linalg::IndexOp>();
      return index && index.getDim() == loop;
    };
    return llvm::filter_to_vector(llvm::seq<unsigned>(extents.size()), [&](unsigned loop) {
      return llvm::any_of(*slice, [&](Value value) { return dependsOn(loop, value); });
    });
  }

  /// The positions along a dimension, as a tensor with a dimension for each of these loops.
  Value indexOf(size_t dim, const Loops &loops) {
    Value position = read.getIndices()[dim];
    if (auto cast = position.getDefiningOp<arith::IndexCastOp>();
        cast && (cast.getIn().getType().isInteger(32) || cast.getIn().getType().isInteger(64)))
      position = cast.getIn();
    const llvm::SetVector<Value> slice = *sliceOfBody(*op.getBlock(), position);
    Shape shape;
    SmallVector<AffineExpr> renumbered(extents.size(), builder.getAffineConstantExpr(0));
    for (auto [number, loop] : llvm::enumerate(loops)) {
      shape.push_back(loop == noLoop ? 1 : extents[loop]);
      if (loop != noLoop)
        renumbered[loop] = builder.getAffineDimExpr(number);
    }
    SmallVector<Value> elements, inputs;
    SmallVector<AffineMap> maps;
    for (BlockArgument element : op.getRegionInputArgs()) {
      if (!slice.contains(element))
        continue;
      OpOperand *input = op.getMatchingOpOperand(element);
      elements.push_back(element);
      inputs.push_back(input->get());
      maps.push_back(
          op.getMatchingIndexingMap(input).replaceDimsAndSymbols(renumbered, {}, loops.size(), 0));
    }
    maps.push_back(builder.getMultiDimIdentityMap(loops.size()));
    Type type = position.getType().isIndex() ? builder.getI64Type() : position.getType();
    return buildGeneric(
        builder, inputs, tensor::EmptyOp::create(builder, shape, type), maps,
        [&](ImplicitLocOpBuilder &inside, ValueRange given) {
          IRMapping mapping;
          mapping.map(elements, given);
          for (Value value : slice) {
            if (mapping.contains(value))
              continue;
            if (auto index =
                    dyn_cast<linalg::IndexOp>(inside.clone(*value.getDefiningOp(), mapping)))
              index.setDim(llvm::find(loops, index.getDim()) - loops.begin());
          }
          Value found = mapping.lookupOrDefault(position);
          return found.getType() == type ? found : Number::of(inside, found).value();
        });
  }

  static constexpr unsigned noLoop = -1;

  linalg::LinalgOp op;
  tensor::ExtractOp read;
  ImplicitLocOpBuilder builder;
  SmallVector<int64_t> extents;
  Value tensor;
  /// Null where no map can say it.
  SmallVector<AffineExpr> positions;
};

/// An elementwise op's input that is read backward along a dimension, as a flip is.
bool indexReversedInput(linalg::GenericOp op) {
  const SmallVector<int64_t> extents = op.getStaticLoopRanges();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap &map = maps[input->getOperandNumber()];
    for (auto [dim, position] : llvm::enumerate(map.getResults())) {
      const std::optional<LinearPosition> linear = LinearPosition::of(position, extents.size());
      if (!linear || llvm::count(linear->coefficients, 0) + 1 != std::ssize(extents))
        continue;
      const size_t loop = llvm::min_element(linear->coefficients) - linear->coefficients.begin();
      if (linear->coefficients[loop] >= 0)
        continue;
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      Value empty = tensor::EmptyOp::create(builder, ArrayRef(extents[loop]), builder.getI64Type());
      Value index =
          buildGeneric(builder, {}, empty, {}, [&](ImplicitLocOpBuilder &inside, ValueRange) {
            const Number step = Number::ofLoop(inside, 0);
            return (step * step.constant(linear->coefficients[loop]) +
                    step.constant(linear->constant))
                .value();
          });
      input->set(buildRead(builder, input->get(), index, static_cast<int64_t>(dim)));
      map = map.dropResult(static_cast<int64_t>(dim))
                .insertResult(builder.getAffineDimExpr(loop), dim);
      op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
      return true;
    }
  }
  return false;
}

} // namespace

linalg::LinalgOp rewriteOneRead(linalg::LinalgOp op, DenseSet<Value> &fromData) {
  if (!op.hasPureTensorSemantics() || llvm::is_contained(op.getStaticLoopRanges(), 0))
    return {};
  // A rank's own tensors gain nothing from an index op.
  const bool isWhole = !perRankMesh(op->getParentOfType<func::FuncOp>());
  for (tensor::ExtractOp extract : op.getBlock()->getOps<tensor::ExtractOp>()) {
    Read read(op, extract);
    if (llvm::any_of(extract.getIndices(),
                     [&](Value position) { return fromData.contains(position); })) {
      if (!canBecomeIndex(extract.getTensorMutable()))
        continue;
      read.takeFromData();
    } else if (!isWhole || !sliceOfBody(*op.getBlock(), extract.getIndices()) ||
               !read.takeComputed()) {
      continue;
    }
    return read.finish(fromData);
  }
  auto generic = dyn_cast<linalg::GenericOp>(*op);
  return isWhole && generic && op.getNumReductionLoops() == 0 && indexReversedInput(generic)
             ? op
             : nullptr;
}

} // namespace shardroute
