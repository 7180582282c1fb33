#include "Support/IndexingMaps.h"

#include <llvm/ADT/DynamicAPInt.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace shardroute {
namespace {

using llvm::DynamicAPInt;

/// Boxes of iterations that are looked at before a position is taken to stray.
constexpr int64_t maxBoxes = 1 << 18;

/// Both ends count.
struct Interval {
  DynamicAPInt least, most;
};
using Box = SmallVector<Interval>;

/// Holds all values, and no others if the box is one point. Null if the map has no meaning.
std::optional<Interval> valuesOf(AffineExpr position, const Box &box) {
  if (auto counter = dyn_cast<AffineDimExpr>(position))
    return box[counter.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(position))
    return Interval{DynamicAPInt(constant.getValue()), DynamicAPInt(constant.getValue())};
  auto binary = dyn_cast<AffineBinaryOpExpr>(position);
  const std::optional<Interval> left = binary ? valuesOf(binary.getLHS(), box) : std::nullopt;
  const std::optional<Interval> right = left ? valuesOf(binary.getRHS(), box) : std::nullopt;
  if (!right)
    return std::nullopt;
  if (position.getKind() == AffineExprKind::Add)
    return Interval{left->least + right->least, left->most + right->most};
  const DynamicAPInt &by = right->least;
  if (by != right->most)
    return std::nullopt;
  if (position.getKind() == AffineExprKind::Mul)
    return by < 0 ? Interval{left->most * by, left->least * by}
                  : Interval{left->least * by, left->most * by};
  if (by < 1)
    return std::nullopt;
  if (position.getKind() == AffineExprKind::CeilDiv)
    return Interval{ceilDiv(left->least, by), ceilDiv(left->most, by)};
  Interval quotient{floorDiv(left->least, by), floorDiv(left->most, by)};
  if (position.getKind() == AffineExprKind::FloorDiv)
    return quotient;
  return quotient.least == quotient.most ? Interval{mod(left->least, by), mod(left->most, by)}
                                         : Interval{DynamicAPInt(0), by - 1};
}

} // namespace

// MLIR's verifier tries only the first and the last iteration. Intervals can be too wide, so a box
// whose interval strays is halved until it fits, or is one point.
std::optional<std::string> findStrayPosition(AffineExpr position, ArrayRef<int64_t> loops,
                                             int64_t extent) {
  SmallVector<Box, 1> pending(1);
  for (auto [loop, steps] : llvm::enumerate(loops))
    pending[0].push_back(
        {DynamicAPInt(0), DynamicAPInt(position.isFunctionOfDim(loop) ? steps - 1 : 0)});
  for (int64_t boxes = 0; !pending.empty(); ++boxes) {
    Box box = pending.pop_back_val();
    const std::optional<Interval> values = valuesOf(position, box);
    if (!values)
      return "has the undefined position " + debugString(position);
    if (values->least >= 0 && values->most < extent)
      continue;
    const DynamicAPInt &stray = values->least < 0 ? values->least : values->most;
    if (values->least == values->most || boxes == maxBoxes)
      return (boxes == maxBoxes ? "may reach the position " : "reaches the position ") +
             debugString(stray);
    Interval &widest = *std::ranges::max_element(
        box, std::less(), [](const Interval &steps) { return steps.most - steps.least; });
    const Interval whole = widest;
    widest.least = floorDiv(whole.least + whole.most, DynamicAPInt(2)) + 1;
    pending.push_back(box);
    widest = {whole.least, widest.least - 1};
    pending.push_back(std::move(box));
  }
  return std::nullopt;
}

bool isPartlyWritten(linalg::LinalgOp op, OpOperand &operand) {
  return op.isDpsInit(&operand) && !op.getMatchingIndexingMap(&operand).isProjectedPermutation();
}

} // namespace shardroute
