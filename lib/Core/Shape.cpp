#include "shardroute/Core/Shape.h"

#include "shardroute/Core/Errors.h"

#include <charconv>
#include <functional>
#include <numeric>

namespace shardroute {

Result<int64_t> countElements(std::span<const int64_t> shape) {
  int64_t nonEmpty = 1;
  for (int64_t extent : shape) {
    if (extent < 0)
      return invalidArgument("shape ", listToString(shape), " has the negative extent ", extent);
    if (extent > maxElements / nonEmpty)
      return invalidArgument("shape ", listToString(shape), " has more than the limit of ",
                             maxElements, " elements");
    nonEmpty *= std::max<int64_t>(extent, 1);
  }
  return product(shape);
}

int64_t product(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string shapeOption(std::span<const int64_t> shape) {
  std::string option;
  for (int64_t extent : shape)
    option += (option.empty() ? "" : "x") + std::to_string(extent);
  return shape.empty() ? "scalar" : option;
}

Result<Shape> parseShape(std::string_view option) {
  Shape shape;
  for (const char *next = option.begin(); option != "scalar"; ++next) {
    auto [end, error] = std::from_chars(next, option.end(), shape.emplace_back());
    if (error != std::errc() || (end != option.end() && *end != 'x'))
      return invalidArgument("cannot read the shape '", option, "'; write 10x3 or scalar");
    next = end;
    if (next == option.end())
      break;
  }
  SHARDROUTE_TRY(countElements(shape).status());
  return shape;
}

Shape defaultSizes(int64_t extent, int64_t parts) {
  Shape sizes(parts);
  for (int64_t part = 0; part < parts; ++part)
    sizes[part] = defaultBound(extent, parts, part + 1) - defaultBound(extent, parts, part);
  return sizes;
}

Shape boundsOf(std::span<const int64_t> sizes) {
  Shape bounds(sizes.size() + 1, 0);
  std::partial_sum(sizes.begin(), sizes.end(), bounds.begin() + 1);
  return bounds;
}

Result<Shape> bindMesh(Shape mesh, int64_t ranks) {
  auto open = std::ranges::find_if(mesh, [](int64_t size) { return size < 0; });
  if (open == mesh.end()) {
    if (product(mesh) != ranks)
      return invalidArgument("the mesh has ", counted(product(mesh), "rank"),
                             ", but the program runs on ", ranks);
    return mesh;
  }
  *open = 1;
  if (ranks % product(mesh) != 0)
    return invalidArgument("the mesh needs a multiple of ", product(mesh),
                           " ranks, but the program runs on ", ranks);
  *open = ranks / product(mesh);
  return mesh;
}

} // namespace shardroute
