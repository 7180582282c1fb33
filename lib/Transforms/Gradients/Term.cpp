#include "Gradients/Term.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute::gradients {

bool holdsFloats(Value value) { return isa<FloatType>(getElementTypeOrSelf(value)); }

Value constantOf(ImplicitLocOpBuilder &builder, Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attribute = isa<FloatType>(element)
                            ? TypedAttr(builder.getFloatAttr(element, number))
                            : builder.getIntegerAttr(element, static_cast<int64_t>(number));
  Value scalar = arith::ConstantOp::create(builder, attribute);
  if (type == element)
    return scalar;
  Value empty = tensor::EmptyOp::create(builder, type, ValueRange());
  return linalg::FillOp::create(builder, scalar, empty).getResult(0);
}

Type Term::elementType() const { return getElementTypeOrSelf(value); }

Term Term::as(Type element) const {
  if (element == elementType())
    return *this;
  return element.getIntOrFloatBitWidth() > elementType().getIntOrFloatBitWidth()
             ? convert<arith::ExtFOp>(element)
             : convert<arith::TruncFOp>(element);
}

} // namespace shardroute::gradients
