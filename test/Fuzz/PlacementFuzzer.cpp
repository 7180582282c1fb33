// An input has four lines: a mesh's axes, a shape, the placements of an argument, and those that it
// is redistributed to. What the verifiers accept must print as it parses, and tile its tensor.

#include "Require.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Queries.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace shardroute::fuzz {
namespace {

std::string programOf(StringRef input) {
  std::array<std::string_view, 4> lines;
  for (std::string_view &line : lines)
    std::tie(line, input) = input.split('\n');
  const auto [axes, shape, from, to] = lines;
  const std::string type = concat("tensor<", shape, "f32>");
  return concat("shard.mesh @m ", axes, "\nfunc.func @f(%a: ", type,
                " {shard.sharding = #shard.sharding<@m, ", from, ">}) {\n",
                "%b = shard.redistribute %a to #shard.sharding<@m, ", to, "> : ", type,
                "\nreturn }");
}

void checkTiling(const Layout &layout) {
  std::vector<Shape> localShapes;
  std::vector<Part> tiles;
  int64_t elements = 0;
  for (int64_t rank = 0; rank < layout.ranks(); ++rank) {
    const Part part = layout.part(rank);
    localShapes.push_back(part.shape());
    if (!layout.isFirstHolder(rank))
      continue;
    require(intersect(part, Part::whole(layout.shape())) == part, "a part lies in its tensor");
    for (const Part &tile : tiles)
      require(intersect(part, tile).elements() == 0, "parts do not overlap");
    elements += tiles.emplace_back(part).elements();
  }
  require(elements == product(layout.shape()), "the parts cover the tensor");

  const Shape common = layout.commonShape(-1);
  for (auto [dim, extent] : llvm::enumerate(common)) {
    Shape extents;
    for (const Shape &local : localShapes)
      extents.push_back(local[dim]);
    require(extent == (llvm::all_equal(extents) ? extents[0] : -1), "the common shape is common");
  }
  Result<Layout> found = Layout::fromLocalShapes(layout.mesh(), layout.sharding(), localShapes);
  require(found.ok() && found->shape() == layout.shape(), "the parts give the whole shape back");
}

void checkLayout(Shape mesh, Shape shape, const Sharding &sharding) {
  const bool isBound = ShapedType::isStaticShape(mesh) && ShapedType::isStaticShape(shape);
  std::ranges::replace(mesh, ShapedType::kDynamic, 3);
  std::ranges::replace(shape, ShapedType::kDynamic, 7);
  Result<Layout> layout = Layout::create(mesh, shape, sharding);
  require(layout.ok() || !isBound, "what the verifiers accept has a layout");
  // Comparing all pairs of parts is quadratic.
  if (layout.ok() && layout->ranks() <= 32)
    checkTiling(*layout);
  else if (layout.ok())
    require(layout->part(layout->ranks() - 1).elements() <= product(shape), "a part is no larger");
}

void checkProgram(MLIRContext &context, StringRef input) {
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(programOf(input), &context);
  if (!module)
    return;
  const std::string printed = debugString(*module);
  OwningOpRef<ModuleOp> reparsed = parseSourceString<ModuleOp>(printed, &context);
  require(reparsed && debugString(*reparsed) == printed, "a program parses as it is printed");

  auto check = [&](Operation *op, ShardingAttr sharding, Type type) {
    if (sharding)
      checkLayout(lookupMesh(op, sharding.getMesh()).getSizes().vec(),
                  cast<ShapedType>(type).getShape().vec(), sharding.getValue());
  };
  module->walk([&](func::FuncOp function) {
    for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
      check(function, function.getArgAttrOfType<ShardingAttr>(number, attr::sharding), type);
  });
  module->walk([&](RedistributeOp op) { check(op, op.getSharding(), op.getType()); });
}

/// A context is slow to make, and never frees an attribute, so each serves some thousand inputs.
MLIRContext &sharedContext() {
  static std::optional<MLIRContext> context;
  static int64_t uses = 0;
  if (uses++ % 4096 == 0) {
    context.emplace(MLIRContext::Threading::DISABLED);
    context->loadDialect<ShardDialect, func::FuncDialect>();
    context->printOpOnDiagnostic(false);
    context->getDiagEngine().registerHandler(
        [](Diagnostic &error) { require(!error.str().empty(), "an error has a message"); });
  }
  return *context;
}

} // namespace

/// MLIR's libraries are not instrumented, and so do not keep up the marks that their headers set.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  checkProgram(sharedContext(), {data, size});
  return 0;
}

} // namespace shardroute::fuzz
