#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/TypeUtilities.h>

#include <numeric>

using namespace mlir;

namespace shardroute {

std::optional<ElementType> toElementType(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  const bool isC128 = (complex && complex.getElementType().isF64()) || type.isSignlessInteger(128);
  for (auto [matches, element] : {std::pair(type.isSignlessInteger(1), ElementType::I1),
                                  {type.isSignlessInteger(8), ElementType::I8},
                                  {type.isSignlessInteger(16), ElementType::I16},
                                  {type.isSignlessInteger(32), ElementType::I32},
                                  {type.isSignlessInteger(64), ElementType::I64},
                                  {type.isF16(), ElementType::F16},
                                  {type.isBF16(), ElementType::BF16},
                                  {type.isF32(), ElementType::F32},
                                  {type.isF64(), ElementType::F64},
                                  {type.isUnsignedInteger(8), ElementType::U8},
                                  {type.isUnsignedInteger(16), ElementType::U16},
                                  {type.isUnsignedInteger(32), ElementType::U32},
                                  {type.isUnsignedInteger(64), ElementType::U64},
                                  {isa<Float8E4M3FNType>(type), ElementType::F8E4M3FN},
                                  {isa<Float8E5M2Type>(type), ElementType::F8E5M2},
                                  {complex && complex.getElementType().isF32(), ElementType::C64},
                                  {isC128, ElementType::C128}})
    if (matches)
      return element;
  return std::nullopt;
}

ElementType declaredElements(Type tensor, DictionaryAttr attributes) {
  auto stated = attributes ? attributes.getAs<TypeAttr>(attr::elementType) : nullptr;
  return *toElementType(stated ? stated.getValue() : getElementTypeOrSelf(tensor));
}

IntegerType carrierOf(Type element) {
  const std::optional<ElementType> known = toElementType(element);
  return known >= ElementType::U8 ? IntegerType::get(element.getContext(), 8 * byteWidth(*known))
                                  : nullptr;
}

int64_t elementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * elementBytes(complex.getElementType());
  return element.isIndex() ? 8 : (element.getIntOrFloatBitWidth() + 7) / 8;
}

Type summingType(Type element, bool widenF32) {
  if (element.isF16() || element.isBF16())
    return Float32Type::get(element.getContext());
  return widenF32 && element.isF32() ? Float64Type::get(element.getContext()) : element;
}

int64_t byteSize(ShapedType type) { return type.getNumElements() * elementBytes(type); }

int64_t productOrDynamic(ArrayRef<int64_t> shape) {
  return ShapedType::isDynamicShape(shape) ? ShapedType::kDynamic : product(shape);
}

int64_t commonExtent(ArrayRef<int64_t> sizes) {
  return !sizes.empty() && llvm::all_equal(sizes) ? sizes.front() : ShapedType::kDynamic;
}

int64_t total(ArrayRef<int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

MeshOp lookupMesh(Operation *op, FlatSymbolRefAttr name) {
  auto mesh = SymbolTable::lookupNearestSymbolFrom<MeshOp>(op, name);
  // Its users may be verified before it is.
  bool wellFormed = mesh && mesh.getNamesAttr() && mesh.getSizesAttr() &&
                    mesh.getNames().size() == mesh.getSizes().size();
  return wellFormed ? mesh : nullptr;
}

FlatSymbolRefAttr perRankMesh(Operation *function) {
  return function ? function->getAttrOfType<FlatSymbolRefAttr>(attr::perRank) : nullptr;
}

FailureOr<MeshOp> meshOf(FunctionOpInterface function) {
  llvm::SetVector<Attribute> names;
  if (FlatSymbolRefAttr name = perRankMesh(function))
    names.insert(name);
  function->walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](ShardingAttr sharding) { names.insert(sharding.getMesh()); });
  });
  if (names.size() > 1)
    return function.emitError() << "@" << function.getName() << " uses the meshes " << names[0]
                                << " and " << names[1] << ", but a function runs on one";
  if (!names.empty())
    return lookupMesh(function, cast<FlatSymbolRefAttr>(names.front()));
  auto meshes = function->getParentOfType<ModuleOp>().getOps<MeshOp>();
  return meshes.empty() ? MeshOp() : *meshes.begin();
}

std::optional<int64_t> specializedRank(Operation *op) {
  auto function = op->getParentOfType<FunctionOpInterface>();
  auto rank = function ? function->getAttrOfType<IntegerAttr>(attr::rank) : nullptr;
  return rank && rank.getInt() >= 0 ? std::optional(rank.getInt()) : std::nullopt;
}

Shape axisNumbers(MeshOp mesh, AxisAttr axis) {
  Shape numbers;
  for (StringAttr name : axis.getNames())
    numbers.push_back(llvm::find(mesh.getNames(), name) - mesh.getNames().begin());
  return numbers;
}

AxisAttr axisAttr(MeshOp mesh, ArrayRef<int64_t> numbers) {
  auto nameOf = [&](int64_t axis) { return cast<StringAttr>(mesh.getNames()[axis]); };
  return AxisAttr::get(mesh.getContext(), FlatSymbolRefAttr::get(mesh.getSymNameAttr()),
                       llvm::map_to_vector(numbers, nameOf));
}

int64_t AxisInfo::totalOf(ArrayRef<int64_t> table) const {
  if (!listsGroups(table))
    return total(table);
  Shape totals;
  for (; !table.empty(); table = table.drop_front(size))
    totals.push_back(total(table.take_front(size)));
  return commonExtent(totals);
}

FailureOr<AxisInfo> resolveAxis(Operation *op, AxisAttr axis) {
  if (!axis)
    return AxisInfo{1, 0};
  if (failed(verifyIsPerRank(op, axis.getMesh())))
    return failure();
  MeshOp mesh = lookupMesh(op, axis.getMesh());
  if (!mesh)
    return op->emitOpError() << "no shard.mesh is named " << axis.getMesh();
  for (StringAttr name : axis.getNames()) {
    if (llvm::count(axis.getNames(), name) > 1)
      return op->emitOpError() << "names axis " << name << " more than once, but may only once";
    if (llvm::is_contained(mesh.getNames(), name))
      continue;
    InFlightDiagnostic error = op->emitOpError() << "names axis " << name << ", but the axes of "
                                                 << axis.getMesh() << " are " << mesh.getNames();
    error.attachNote(mesh.getLoc()) << "the mesh is declared here";
    return failure();
  }

  // The mesh may not have been verified yet.
  auto ranksOf = [](const Shape &sizes) {
    return countElements(sizes).ok() && product(sizes) > 0 ? product(sizes) : ShapedType::kDynamic;
  };
  const Shape numbers = axisNumbers(mesh, axis), sizes = mesh.getSizes().vec();
  Shape own;
  for (int64_t number : numbers)
    own.push_back(sizes[number]);
  AxisInfo info{ranksOf(own), std::nullopt, ranksOf(sizes)};
  if (std::optional<int64_t> rank = specializedRank(op); rank && info.meshRanks > 0)
    info.coordinate = RankGroups(sizes, numbers).memberOf(*rank);
  return info;
}

LogicalResult verifyShardingAttr(Operation *op, ShardingAttr sharding, ArrayRef<int64_t> shape,
                                 EmitError emitError) {
  MeshOp mesh = lookupMesh(op, sharding.getMesh());
  if (!mesh)
    return emitError() << "no shard.mesh is named " << sharding.getMesh();
  Status status = verifySharding(sharding.getValue(), mesh.getSizes(), shape);
  if (status.ok())
    return success();
  InFlightDiagnostic error = emitError() << status.message();
  error.attachNote(mesh.getLoc()) << "the mesh is declared here";
  return error;
}

std::optional<Layout> statedLayout(Operation *function, DictionaryAttr attributes) {
  auto shape = attributes ? attributes.getAs<DenseI64ArrayAttr>(attr::wholeShape) : nullptr;
  if (!shape)
    return std::nullopt;
  auto sharding = attributes.getAs<ShardingAttr>(attr::sharding);
  Result<Layout> layout = Layout::create(lookupMesh(function, sharding.getMesh()).getSizes().vec(),
                                         shape.asArrayRef().vec(), sharding.getValue());
  return layout.ok() ? std::optional(*layout) : std::nullopt;
}

namespace {

void editEach(MutableArrayRef<DictionaryAttr> dictionaries, AttributeEdit edit) {
  for (auto [number, dictionary] : llvm::enumerate(dictionaries)) {
    NamedAttrList attributes(dictionary);
    edit(number, attributes);
    dictionary = attributes.getDictionary(dictionary.getContext());
  }
}

} // namespace

void editArgumentAttributes(func::FuncOp function, AttributeEdit edit) {
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  editEach(all, edit);
  function.setAllArgAttrs(all);
}

void editResultAttributes(func::FuncOp function, AttributeEdit edit) {
  SmallVector<DictionaryAttr> all;
  function.getAllResultAttrs(all);
  editEach(all, edit);
  function.setAllResultAttrs(all);
}

} // namespace shardroute
