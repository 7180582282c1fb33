#include "Calls/CallSelection.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

using namespace runtime;

std::string describe(Location loc) {
  if (auto file = loc->findInstanceOf<FileLineColLoc>())
    return concat(file.getFilename().str(), ":", file.getLine(), ":", file.getColumn());
  auto name = loc->findInstanceOf<NameLoc>();
  return name ? name.getName().str() : "an index op of unknown location";
}

/// The axes whose members the op's call talks to or counts, or null. A planned route remembers its
/// own.
AxisAttr axisOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, AxisAttr>(op)
      .Case<CheckCapacityOp, AskOp, FetchOp, ArrangeOp, PushOp>(
          [](auto user) { return bucketOf(user.getBuckets()).getAxis(); })
      .Case([](SortOp) { return AxisAttr(); })
      .Default([](Operation *other) { return other->getAttrOfType<AxisAttr>("axis"); });
}

int64_t numberIn(llvm::SetVector<Attribute> &list, Attribute entry) {
  list.insert(entry);
  return llvm::find(list, entry) - list.begin();
}

} // namespace

int64_t CallTarget::addSite(Operation *op) {
  sites.push_back(describe(op->getLoc()));
  return std::ssize(sites) - 1;
}

int64_t CallTarget::groupOf(Operation *op) {
  AxisAttr axis = axisOf(op);
  if (!axis)
    return 0;
  const AxisInfo info = *resolveAxis(op, axis);
  const bool isWorld = info.size == info.meshRanks &&
                       llvm::is_sorted(axisNumbers(lookupMesh(op, axis.getMesh()), axis));
  return isWorld ? 0 : 1 + numberIn(groups, axis);
}

int64_t CallTarget::numberOf(ArrayAttr reshard) { return numberIn(reshards, reshard); }

Slab slabOf(ShapedType type, int64_t dim) {
  ArrayRef<int64_t> shape = type.getShape();
  return {product(shape.take_front(dim)), shape[dim],
          product(shape.drop_front(dim + 1)) * elementBytes(type)};
}

std::optional<int64_t> freshBitsOf(Value tensor) {
  TypedAttr scalar;
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    matchPattern(fill.value(), m_Constant(&scalar));
  else if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    scalar = splat.getSplatValue<TypedAttr>();
  if (!scalar || scalar.getType() != cast<ShapedType>(tensor.getType()).getElementType() ||
      elementBytes(scalar.getType()) > 8)
    return std::nullopt;
  return bitsOf(scalar);
}

AccumulateParams sumParamsOf(Operation *op, int64_t dim, int64_t count, int64_t slotBytes,
                             bool widenF32) {
  Value table = op->getOperand(0);
  auto type = cast<ShapedType>(table.getType());
  const Slab slab = slabOf(type, dim);
  const std::optional<int64_t> freshBits = freshBitsOf(table);
  const ElementType elements = *toElementType(type.getElementType());
  const auto combiner = static_cast<Combiner>(statedCombiner(op));
  const bool compares = combiner == Combiner::Max || combiner == Combiner::Min;
  return {.outer = slab.outer,
          .rows = slab.extent,
          .count = count,
          .width = slab.innerBytes / byteWidth(asBits(elements)),
          .slotBytes = slotBytes,
          .type = combiner == Combiner::Sum ? elements : asBits(elements),
          .widenF32 = widenF32,
          .fresh = freshBits.has_value(),
          .freshBits = freshBits.value_or(0),
          .combiner = combiner,
          .infinity = compares ? infinityBits(elements) : 0};
}

} // namespace shardroute
