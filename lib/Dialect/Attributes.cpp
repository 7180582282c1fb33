// The syntax of shardings, axes and meshes.

#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#define GET_ATTRDEF_CLASSES
#include "shardroute/Dialect/Attributes.cpp.inc"

using namespace mlir;

namespace shardroute {
namespace {

ParseResult parseIntegers(AsmParser &parser, Shape &values) {
  SMLoc start = parser.getCurrentLocation();
  auto parseOne = [&] { return parser.parseInteger(values.emplace_back()); };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  if (values.empty())
    return parser.emitError(start, "the list is empty, but needs at least one number");
  return success();
}

ParseResult parseShard(AsmParser &parser, Placement &placement) {
  placement.kind = Placement::Kind::Shard;
  if (parser.parseLParen() || parser.parseInteger(placement.dim))
    return failure();
  if (succeeded(parser.parseOptionalComma())) {
    if (parser.parseKeyword("sizes") || parser.parseEqual())
      return failure();
    placement.openSizes = succeeded(parser.parseOptionalQuestion());
    if (!placement.openSizes && parseIntegers(parser, placement.sizes))
      return failure();
  }
  return parser.parseRParen();
}

ParseResult parsePartial(AsmParser &parser, Placement &placement) {
  StringRef name;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLParen() || parser.parseKeyword(&name))
    return failure();
  std::optional<ReductionKind> kind = symbolizeReductionKind(name);
  if (!kind)
    return parser.emitError(start) << "unknown reduction '" << name << "'; choose sum, max or min";
  placement = Placement::partial(static_cast<Reduction>(*kind));
  return parser.parseRParen();
}

ParseResult parsePlacement(AsmParser &parser, Placement &placement) {
  StringRef name;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseKeyword(&name))
    return failure();
  if (name == "replicate")
    return success();
  if (name == "shard")
    return parseShard(parser, placement);
  if (name == "partial")
    return parsePartial(parser, placement);
  if (name != "zigzag" && name != "hashed" && name != "root")
    return parser.emitError(start) << "unknown placement '" << name
                                   << "'; choose replicate, shard, zigzag, hashed, partial or root";
  int64_t number = 0;
  if (parser.parseLParen() || parser.parseInteger(number))
    return failure();
  placement = name == "root"     ? Placement::onRoot(number)
              : name == "hashed" ? Placement::hashed(number)
                                 : Placement::zigzag(number);
  return parser.parseRParen();
}

ParseResult parseMeshName(AsmParser &parser, FlatSymbolRefAttr &mesh) {
  StringAttr name;
  if (parser.parseSymbolName(name))
    return failure();
  mesh = FlatSymbolRefAttr::get(name);
  return success();
}

} // namespace

void ShardDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "shardroute/Dialect/Attributes.cpp.inc"
      >();
}

llvm::hash_code hash_value(const Sharding &sharding) {
  llvm::hash_code hash = llvm::hash_combine_range(sharding.order);
  for (const Placement &placement : sharding.placements)
    hash = llvm::hash_combine(hash, placement.kind, placement.dim, placement.openSizes,
                              placement.reduction, placement.root,
                              llvm::hash_combine_range(placement.sizes));
  return hash;
}

Attribute ShardingAttr::parse(AsmParser &parser, Type type) {
  FlatSymbolRefAttr mesh;
  Sharding sharding;
  auto parseOne = [&] { return parsePlacement(parser, sharding.placements.emplace_back()); };
  if (parser.parseLess() || parseMeshName(parser, mesh) || parser.parseComma() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("order") || parser.parseEqual() ||
       parseIntegers(parser, sharding.order)))
    return {};
  if (parser.parseGreater())
    return {};
  Attribute parsed = get(parser.getContext(), mesh, sharding);
  // MLIR takes a `: type` that follows as part of the attribute; `parseShardingAndType` needs it.
  if (type && !isa<NoneType>(type))
    return parser.getBuilder().getArrayAttr({parsed, TypeAttr::get(type)});
  return parsed;
}

ParseResult parseShardingAndType(AsmParser &parser, ShardingAttr &sharding, Type &type) {
  SMLoc start = parser.getCurrentLocation();
  Attribute parsed;
  if (parser.parseAttribute(parsed))
    return failure();
  if (auto pair = dyn_cast<ArrayAttr>(parsed); pair && pair.size() == 2 && isa<TypeAttr>(pair[1])) {
    parsed = pair[0];
    type = cast<TypeAttr>(pair[1]).getValue();
  }
  sharding = dyn_cast<ShardingAttr>(parsed);
  if (!sharding)
    return parser.emitError(start)
           << "the target is " << parsed << ", but must be a #shard.sharding";
  return type ? ParseResult(success()) : parser.parseColonType(type);
}

void printShardingAndType(AsmPrinter &printer, Operation *, ShardingAttr sharding, Type type) {
  printer << Attribute(sharding) << " : " << type;
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << '<' << getMesh() << ", " << toString(getValue()) << '>';
}

ParseResult parseAxis(AsmParser &parser, AxisAttr &axis) {
  FlatSymbolRefAttr mesh;
  SmallVector<StringAttr> names;
  auto parseOne = [&] {
    std::string name;
    ParseResult parsed = parser.parseKeywordOrString(&name);
    names.push_back(parser.getBuilder().getStringAttr(name));
    return parsed;
  };
  if (parseMeshName(parser, mesh) || parser.parseLSquare() ||
      parser.parseCommaSeparatedList(parseOne) || parser.parseRSquare())
    return failure();
  axis = AxisAttr::get(parser.getContext(), mesh, names);
  return success();
}

void printAxis(AsmPrinter &printer, Operation *, AxisAttr axis) {
  printer << axis.getMesh() << '[';
  llvm::interleaveComma(axis.getNames(), printer,
                        [&](StringAttr name) { printer.printKeywordOrString(name); });
  printer << ']';
}

Attribute AxisAttr::parse(AsmParser &parser, Type) {
  AxisAttr axis;
  return parser.parseLess() || parseAxis(parser, axis) || parser.parseGreater() ? nullptr : axis;
}

void AxisAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printAxis(printer, nullptr, *this);
  printer << '>';
}

ParseResult parseMeshAxes(AsmParser &parser, ArrayAttr &names, DenseI64ArrayAttr &sizes) {
  SmallVector<Attribute> parsedNames;
  Shape parsedSizes;
  auto parseOne = [&]() -> ParseResult {
    std::string name;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual())
      return failure();
    parsedNames.push_back(parser.getBuilder().getStringAttr(name));
    int64_t &size = parsedSizes.emplace_back(ShapedType::kDynamic);
    return succeeded(parser.parseOptionalQuestion()) ? ParseResult(success())
                                                     : parser.parseInteger(size);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  names = parser.getBuilder().getArrayAttr(parsedNames);
  sizes = parser.getBuilder().getDenseI64ArrayAttr(parsedSizes);
  return success();
}

void printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names, DenseI64ArrayAttr sizes) {
  printer << '[';
  llvm::interleaveComma(llvm::zip(names.getAsValueRange<StringAttr>(), sizes.asArrayRef()), printer,
                        [&](auto axis) {
                          auto [name, size] = axis;
                          printer.printKeywordOrString(name);
                          printer << " = " << (size == ShapedType::kDynamic ? "?" : concat(size));
                        });
  printer << ']';
}

} // namespace shardroute
