// A figure for each tensor of a program. Tensors that would look the same share one.

#include "Blocks.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

/// Of arguments, of results, and of the values between them.
constexpr size_t mostFigures = 24;

struct Value {
  std::string name;
  /// Of the whole tensor, or without a layout of this rank's.
  std::string type;
  const Layout *layout;

  bool looksLike(const Value &other) const {
    if (!layout || !other.layout)
      return false;
    return type == other.type && layout->sharding() == other.layout->sharding();
  }
};

std::string tensorType(const Shape &shape, const std::string &elementType) {
  return concat("tensor<", shape.empty() ? "" : shapeOption(shape) + "x", elementType, ">");
}

std::vector<Value> valuesOf(const char *role, const char *adjointRole,
                            std::span<const TensorInfo> infos,
                            std::span<const std::optional<Layout>> layouts) {
  std::vector<Value> values;
  for (size_t number = 0; number < infos.size(); ++number) {
    const TensorInfo &info = infos[number];
    values.push_back(
        {info.adjointOf < 0 ? concat(role, " ", number) : concat(adjointRole, " ", info.adjointOf),
         tensorType(info.wholeShape, toString(info.dtype)),
         layouts[number] ? &*layouts[number] : nullptr});
  }
  return values;
}

Figure drawValues(const std::vector<const Value *> &alike, int rank) {
  const Value &first = *alike.front();
  Canvas canvas;
  canvas.line(first.name, {.bold = true});
  if (alike.size() == 2) {
    canvas.line("and " + alike[1]->name, {.bold = true});
  } else if (alike.size() > 2) {
    std::string others;
    for (const Value *other : std::span(alike).subspan(1))
      others += concat(others.empty() ? "" : "; ", other->name);
    canvas.text(0, canvas.height() + lineHeight / 2, concat("and ", alike.size() - 1, " more"),
                {.bold = true}, others);
  }
  if (first.layout) {
    canvas.line(first.type);
    canvas.line(toString(first.layout->sharding()));
    drawBlocks(canvas, *first.layout);
  } else {
    canvas.line(concat(first.type, " on rank ", rank));
    canvas.line("no placement: each rank has its own", {.colour = faintInk});
  }
  return std::move(canvas).finish();
}

void addValues(Section &section, const char *what, const std::vector<Value> &values, int rank) {
  std::vector<std::vector<const Value *>> figures;
  size_t leftOut = 0;
  for (const Value &value : values) {
    auto alike = std::ranges::find_if(
        figures, [&](const auto &drawn) { return drawn.front()->looksLike(value); });
    if (alike != figures.end())
      alike->push_back(&value);
    else if (figures.size() < mostFigures)
      figures.push_back({&value});
    else
      ++leftOut;
  }
  for (const std::vector<const Value *> &alike : figures)
    section.figures.push_back(drawValues(alike, rank));
  if (leftOut > 0)
    section.legend.push_back(concat("For lack of room, ", leftOut, " of the ", values.size(), " ",
                                    what, leftOut == 1 ? " is" : " are", " not drawn."));
}

} // namespace

void drawPlacements(Picture &picture, const Messenger &rank, const PlacedTensors &program) {
  const Shape &mesh = program.mesh;
  Section outer{concat("Arguments and results on ", counted(rank.size(), "rank"),
                       mesh.size() > 1 ? ", a mesh of " + shapeOption(mesh) : ""),
                {"Each block names the ranks that hold it. Thin blocks are not to scale."}};
  addValues(outer, "arguments",
            valuesOf("argument", "cotangent of result", program.arguments, program.argumentLayouts),
            rank.rank());
  addValues(outer, "results",
            valuesOf("result", "gradient of argument", program.results, program.resultLayouts),
            rank.rank());
  picture.push_back(std::move(outer));

  std::vector<Value> values;
  values.reserve(program.innerValues.size());
  for (const InnerValue &value : program.innerValues)
    values.push_back(
        {value.origin, tensorType(value.layout.shape(), value.elementType), &value.layout});
  if (!values.empty())
    addValues(picture.emplace_back(Section{"Values within the program"}), "values", values,
              rank.rank());
}

} // namespace shardroute::runtime
