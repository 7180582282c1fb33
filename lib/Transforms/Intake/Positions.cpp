#include "Intake/Positions.h"

#include "Support/Dependence.h"
#include "Support/Number.h"
#include "Support/Structured.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Index ops carry numbers of a fixed width.
Value withFixedWidth(ImplicitLocOpBuilder &builder, Value tensor) {
  if (!getElementTypeOrSelf(tensor).isIndex())
    return tensor;
  return arith::IndexCastOp::create(builder, withElements(tensor.getType(), builder.getI64Type()),
                                    tensor);
}

Value withElementsOf(ImplicitLocOpBuilder &builder, Value tensor, Value model) {
  Type type = withElements(tensor.getType(), getElementTypeOrSelf(model));
  return type == tensor.getType() ? tensor : arith::IndexCastOp::create(builder, type, tensor);
}

Value buildWrite(ImplicitLocOpBuilder &builder, Value table, ValueRange indices, Value updates,
                 int64_t dim) {
  Value fixed = withFixedWidth(builder, table);
  return withElementsOf(builder,
                        IndexPutOp::create(builder, fixed.getType(), CombinerKind::Set, fixed,
                                           indices[0], indices.drop_front(),
                                           withFixedWidth(builder, updates), dim,
                                           /*wrap=*/false, nullptr),
                        table);
}

Value asTensor(ImplicitLocOpBuilder &builder, Value scalar) {
  Value empty = emptyTensor(builder, RankedTensorType::get({}, scalar.getType()));
  return linalg::FillOp::create(builder, scalar, empty).getResult(0);
}

SmallVector<Value> asIndices(ImplicitLocOpBuilder &builder, ValueRange position) {
  return llvm::map_to_vector(position, [&](Value scalar) {
    return asTensor(builder, Number::of(builder, scalar).value());
  });
}

/// A slice, of which each dimension with an offset from data is taken by an index instead.
class IndexedSlice {
public:
  IndexedSlice(OffsetSizeAndStrideOpInterface op, const DenseSet<Value> &fromData)
      : builder(op.getLoc(), op), offsets(op.getMixedOffsets()), sizes(op.getMixedSizes()),
        strides(op.getMixedStrides()) {
    for (auto [dim, offset, stride] : llvm::enumerate(offsets, strides)) {
      if (!fromData.contains(dyn_cast<Value>(offset)))
        continue;
      Value empty = tensor::EmptyOp::create(builder, ArrayRef(sizes[dim]), builder.getI64Type());
      indices.emplace_back(
          dim, buildGeneric(builder, {}, empty, {}, [&](ImplicitLocOpBuilder &inside, ValueRange) {
            return (Number::of(inside, offset) +
                    Number::ofLoop(inside, 0) * Number::of(inside, stride))
                .value();
          }));
      offset = builder.getIndexAttr(0);
      stride = builder.getIndexAttr(1);
    }
  }

  Value read(Value tensor, RankedTensorType type) {
    for (auto [dim, index] : indices)
      tensor = buildRead(builder, tensor, index, dim);
    return tensor::ExtractSliceOp::create(builder, type, tensor, offsets, sizes, strides);
  }

  Value write(Value source, Value tensor, size_t done = 0) {
    if (done == indices.size())
      return builder.createOrFold<tensor::InsertSliceOp>(source, tensor, offsets, sizes, strides);
    const auto [dim, index] = indices[done];
    Shape shape = cast<ShapedType>(tensor.getType()).getShape().vec();
    shape[dim] = cast<ShapedType>(index.getType()).getDimSize(0);
    // Rows that are written only in part are read first.
    Value rows = done + 1 == indices.size() &&
                         product(shape) == cast<ShapedType>(source.getType()).getNumElements()
                     ? tensor::EmptyOp::create(builder, shape, getElementTypeOrSelf(tensor))
                     : buildRead(builder, tensor, index, dim);
    return buildWrite(builder, tensor, index, write(source, rows, done + 1), dim);
  }

private:
  ImplicitLocOpBuilder builder;
  SmallVector<OpFoldResult> offsets, sizes, strides;
  SmallVector<std::pair<int64_t, Value>> indices;
};

bool isOutsideOfBodies(Operation *op) {
  do
    op = op->getParentOp();
  while (isa<scf::ForOp, scf::IfOp>(op));
  return isa<func::FuncOp>(op);
}

Value rewrite(Operation *op, const DenseSet<Value> &fromData) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (auto read = dyn_cast<tensor::ExtractOp>(op))
    return tensor::ExtractOp::create(
        builder, buildRead(builder, read.getTensor(), asIndices(builder, read.getIndices()), 0),
        ValueRange());
  if (auto write = dyn_cast<tensor::InsertOp>(op)) {
    const SmallVector<Value> indices = asIndices(builder, write.getIndices());
    return buildWrite(builder, write.getDest(), indices, asTensor(builder, write.getScalar()), 0);
  }
  IndexedSlice slice(cast<OffsetSizeAndStrideOpInterface>(op), fromData);
  if (auto read = dyn_cast<tensor::ExtractSliceOp>(op))
    return slice.read(read.getSource(), read.getType());
  return slice.write(op->getOperand(0), op->getOperand(1));
}

} // namespace

std::optional<llvm::SetVector<Value>> sliceOfBody(Block &body, ValueRange scalars) {
  DenseSet<Value> needed(llvm::from_range, scalars);
  for (Operation &op : llvm::reverse(body)) {
    if (llvm::none_of(op.getResults(), [&](Value result) { return needed.contains(result); }))
      continue;
    if (op.getNumRegions() > 0)
      return std::nullopt;
    needed.insert_range(op.getOperands());
    needed.insert_range(op.getResults());
  }
  llvm::SetVector<Value> slice;
  auto addNeeded = [&](ValueRange values) {
    slice.insert_range(
        llvm::make_filter_range(values, [&](Value value) { return needed.contains(value); }));
  };
  addNeeded(body.getArguments());
  for (Operation &op : body)
    addNeeded(op.getResults());
  return slice;
}

Value buildRead(ImplicitLocOpBuilder &builder, Value table, ValueRange indices, int64_t dim,
                bool isPerElement) {
  Value fixed = withFixedWidth(builder, table), rows;
  const IntegerAttr none;
  if (isPerElement) {
    rows = build<TakeAlongOp>(builder, fixed, indices[0], dim, /*wrap=*/false, none);
  } else {
    rows = build<GetItemOp>(builder, fixed, indices[0], indices.drop_front(), dim, none);
    rows.getDefiningOp()->setAttr(attr::noWrap, builder.getUnitAttr());
  }
  return withElementsOf(builder, rows, table);
}

bool canBecomeIndex(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return use.getOperandNumber() >= slice.getOffsetSizeAndStrideStartOperandIndex() &&
           use.getOperandNumber() <
               slice.getOffsetSizeAndStrideStartOperandIndex() + slice.getOffsets().size();
  if (isa<tensor::InsertOp>(op))
    return use.getOperandNumber() > 1;
  auto read = dyn_cast<tensor::ExtractOp>(op);
  if (!read || isOutsideOfBodies(op))
    return read != nullptr;
  auto structured = dyn_cast<linalg::LinalgOp>(op->getParentOp());
  if (!structured && !isa<tensor::GenerateOp>(op->getParentOp()))
    return false;
  // A position that depends on an output is known only once the steps before it have run.
  const std::optional<llvm::SetVector<Value>> slice =
      sliceOfBody(*op->getBlock(), read.getIndices());
  return slice &&
         (!structured || llvm::none_of(structured.getRegionOutputArgs(),
                                       [&](Value output) { return slice->contains(output); }));
}

bool rewritePositions(func::FuncOp function) {
  DenseSet<Value> fromData;
  std::ignore = trace(contentsOf(function), [&](OpOperand &use, Value) {
    fromData.insert(use.get());
    return success();
  });
  auto needsIndex = [&](OpOperand &use) {
    return fromData.contains(use.get()) && canBecomeIndex(use);
  };
  bool changed = false;
  function.walk([&](Operation *op) {
    if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
      while ((structured = rewriteOneRead(structured, fromData)))
        changed = true;
    } else if (llvm::any_of(op->getOpOperands(), needsIndex) && isOutsideOfBodies(op)) {
      Value result = rewrite(op, fromData);
      if (fromData.erase(op->getResult(0)))
        fromData.insert(result);
      replaceWithValue(op, result);
      changed = true;
    }
  });
  return changed;
}

} // namespace shardroute
