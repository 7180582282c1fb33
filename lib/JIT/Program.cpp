#include "Headroom.h"
#include "Rounding.h"
#include "Session.h"
#include "shardroute/Compile.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Bytecode.h"
#include "shardroute/Dialect/ProgramText.h"
#include "shardroute/Dialect/Queries.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>

using namespace mlir;

namespace shardroute {
namespace jit {
namespace {

Parameter parameterOf(Type type, DictionaryAttr attributes) {
  auto tensor = cast<RankedTensorType>(type);
  Parameter parameter{declaredElements(tensor, attributes), tensor.getShape().vec()};
  if (!attributes)
    return parameter;
  if (auto sharding = attributes.getAs<ShardingAttr>(attr::sharding))
    parameter.sharding = sharding.getValue();
  if (auto whole = attributes.getAs<DenseI64ArrayAttr>(attr::wholeShape))
    parameter.shape = whole.asArrayRef().vec();
  parameter.invariant = attributes.contains(attr::invariant);
  parameter.donated = attributes.contains(attr::donate);
  parameter.noGradient = attributes.contains(attr::noGradient);
  return parameter;
}

void readSignature(func::FuncOp entry, MeshOp mesh, Source &source) {
  source.mesh = mesh ? mesh.getSizes().vec() : Shape{ShapedType::kDynamic};
  source.perRank = perRankMesh(entry) != nullptr;
  for (auto [number, type] : llvm::enumerate(entry.getArgumentTypes())) {
    Parameter &argument =
        source.arguments.emplace_back(parameterOf(type, entry.getArgAttrDict(number)));
    if (!argument.sharding && !source.perRank)
      argument.sharding = Sharding{std::vector<Placement>(source.mesh.size())};
  }
  for (auto [number, type] : llvm::enumerate(entry.getResultTypes()))
    source.results.push_back(parameterOf(type, entry.getResultAttrDict(number)));
  analyzeRounding(entry, source);
}

} // namespace

std::string Parameter::typeName() const {
  std::string name = "tensor<";
  for (int64_t extent : shape)
    name += (extent < 0 ? "?" : std::to_string(extent)) + "x";
  return name + toString(type) + ">";
}

bool Parameter::accepts(const Shape &extents) const {
  return std::ranges::equal(shape, extents, [](int64_t declared, int64_t given) {
    return declared < 0 || declared == given;
  });
}

} // namespace jit

Result<Program> Program::parse(std::string_view text, std::string name, std::string entry) try {
  auto source = std::make_shared<jit::Source>();
  source->text = withoutByteOrderMark(text);
  if (std::optional<TextFault> fault = screenProgram(source->text))
    return fault->inProgram(name);
  SHARDROUTE_TRY(screenBytecode(source->text, name, registerDialects));
  source->name = std::move(name);
  source->entry = entry.starts_with('@') ? entry.substr(1) : std::move(entry);

  SHARDROUTE_TRY(jit::verifyHeadroom());
  jit::Session session;
  SHARDROUTE_TRY_VALUE(module, session.parse(source->text, source->name, source->entry));
  SHARDROUTE_TRY(session.run(*module, buildIntakePipeline));
  auto function = module->lookupSymbol<func::FuncOp>(source->entry);
  FailureOr<MeshOp> mesh = meshOf(function);
  if (failed(mesh))
    return session.takeFailure();
  jit::readSignature(function, *mesh, *source);

  llvm::BLAKE3 hasher;
  hasher.update(source->text);
  source->digest = concat("@", source->entry, " of ", llvm::toHex(hasher.final<16>(), true));
  return Program(std::move(source));
} catch (const std::bad_alloc &) {
  return Status(StatusCode::OutOfMemory,
                concat("ran out of memory for a program of ", text.size(), " bytes"));
}

} // namespace shardroute
