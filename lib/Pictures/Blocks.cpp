#include "Blocks.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace shardroute::runtime {
namespace {

using Align = TextStyle::Align;

/// Paul Tol's "light" scheme, made for colour-blind readers and for dark labels.
constexpr std::array palette = {"#77aadd", "#ee8866", "#eedd88", "#44bb99",
                                "#ffaabb", "#99ddff", "#bbcc33", "#aaaa00"};
constexpr const char *everyonesColour = "#dddddd";

/// How one dimension is divided in the drawing.
struct Bands {
  /// Negative where the tensor has too few dimensions.
  int64_t dim = -1;
  Shape bounds = {0, 1};

  size_t count() const { return bounds.size() - 1; }
  Span operator[](size_t band) const { return {bounds[band], bounds[band + 1] - bounds[band]}; }

  bool reaches(size_t band, const Part &part) const {
    return dim < 0 || std::ranges::any_of(
                          part.dims[dim],
                          [&](Span span) {
                            return span.start < bounds[band + 1] && bounds[band] < span.end();
                          });
  }

  /// Where each bound is drawn: to scale, but no band is thinner than `least`.
  std::vector<int> pixels(int start, int length, int least) const {
    std::vector<int> places = {start};
    for (size_t band = 0; band < count(); ++band)
      places.push_back(
          places.back() +
          std::max<int>(least, static_cast<int>((*this)[band].size * length / bounds.back())));
    return places;
  }
};

/// One dimension runs down and one across. A third that is cut gets a grid for each of its bands.
class BlockDrawing {
public:
  explicit BlockDrawing(const Layout &layout) : layout(layout), cuts(layout.shape().size()) {
    for (int64_t rank = 0; rank < layout.ranks(); ++rank) {
      Part part = drawnPart(rank);
      if (part.elements() == 0) {
        (part.present ? empty : absent).push_back(rank);
        continue;
      }
      for (size_t dim = 0; dim < cuts.size(); ++dim)
        for (Span span : part.dims[dim])
          cuts[dim].insert({span.start, span.end()});
      parts.emplace_back(rank, std::move(part));
    }
    if (!parts.empty())
      chooseBands();
  }

  void draw(Canvas &canvas) {
    constexpr int gap = 12;
    const int top = canvas.height() + gap / 3;
    int x = 0;
    for (size_t layer = 0; !parts.empty() && layer < layers.count(); ++layer) {
      const Figure grid = drawGrid(layer);
      canvas.place(x, top, grid);
      x += grid.width + gap;
    }
    for (const std::string &note : notes())
      canvas.line(note, {.colour = faintInk});
  }

private:
  /// Whether its positions are too many to be told apart.
  bool isBlurred(int64_t dim) const {
    constexpr int64_t mostPositions = 16;
    return layout.sharding().hashes(dim) && layout.shape()[dim] > mostPositions;
  }

  Part drawnPart(int64_t rank) const {
    Part part = layout.part(rank);
    for (int64_t dim = 0; dim < std::ssize(cuts); ++dim) {
      Spans &spans = part.dims[dim];
      if (spans.empty() || !layout.sharding().hashes(dim))
        continue;
      spans.clear();
      if (isBlurred(dim))
        spans.push_back({0, layout.shape()[dim]});
      else
        for (int64_t position : layout.positions(rank, dim))
          appendSpan(spans, {position, 1});
    }
    return part;
  }

  bool isCut(int64_t dim) const { return cuts[dim].size() > 2; }

  void chooseBands() {
    Shape dims;
    for (bool cut : {true, false})
      for (int64_t dim = 0; dim < std::ssize(cuts); ++dim)
        if (isCut(dim) == cut)
          (dims.size() < (cut ? 3 : 2) ? dims : hidden).push_back(dim);
    std::ranges::sort(dims);
    std::ranges::sort(hidden);
    merges = std::ranges::any_of(hidden, [&](int64_t dim) { return isCut(dim); });
    const bool layered = dims.size() > 2;
    if (!dims.empty())
      rows = bandsOf(dims[0], layered ? 8 : 16);
    if (dims.size() > 1)
      columns = bandsOf(dims[1], layered ? 4 : 8);
    if (layered)
      layers = bandsOf(dims[2], 4);
  }

  Bands bandsOf(int64_t dim, size_t most) {
    const Shape all(cuts[dim].begin(), cuts[dim].end());
    const size_t blocks = all.size() - 1, step = (blocks + most - 1) / most;
    merges |= step > 1;
    Bands bands{dim, {}};
    for (size_t block = 0; block < blocks; block += step)
      bands.bounds.push_back(all[block]);
    bands.bounds.push_back(all.back());
    return bands;
  }

  Shape holdersOf(size_t row, size_t column, size_t layer) const {
    Shape holders;
    for (const auto &[rank, part] : parts)
      if (rows.reaches(row, part) && columns.reaches(column, part) && layers.reaches(layer, part))
        holders.push_back(rank);
    return holders;
  }

  /// As numpy would index it.
  std::string sliceOf(size_t row, size_t column, size_t layer) const {
    std::string slice;
    for (int64_t dim = 0; dim < std::ssize(cuts); ++dim) {
      const Span span = dim == rows.dim      ? rows[row]
                        : dim == columns.dim ? columns[column]
                        : dim == layers.dim  ? layers[layer]
                                             : Span{0, layout.shape()[dim]};
      slice += concat(dim > 0 ? ", " : "", span.start, ":", span.end());
    }
    return "[" + slice + "]";
  }

  bool isEveryone(const Shape &holders) const {
    return holders.size() > 1 && std::ssize(holders) == layout.ranks();
  }

  std::string labelOf(const Shape &holders) const {
    constexpr size_t longest = 15;
    const std::string list = isEveryone(holders) ? "all" : listInShort(holders);
    return list.size() <= longest ? list : counted(holders.size(), "rank");
  }

  /// A rank has the same colour in all figures. Groups of ranks take the colours in turn.
  const char *colourOf(const Shape &holders) {
    if (isEveryone(holders))
      return everyonesColour;
    const size_t number =
        holders.size() == 1 ? holders[0] : groups.try_emplace(holders, groups.size()).first->second;
    return palette[number % palette.size()];
  }

  Figure drawGrid(size_t layer) {
    std::vector<Shape> cells;
    size_t widest = std::to_string(columns.bounds.back()).size();
    for (size_t row = 0; row < rows.count(); ++row)
      for (size_t column = 0; column < columns.count(); ++column)
        widest =
            std::max(widest, labelOf(cells.emplace_back(holdersOf(row, column, layer))).size());

    Canvas canvas;
    if (layers.dim >= 0)
      canvas.line(
          concat("dim ", layers.dim, " from ", layers[layer].start, " to ", layers[layer].end()),
          {.colour = faintInk});
    constexpr int length = 120, padding = 5;
    const int left =
        rows.dim < 0 ? 0 : textWidth(std::to_string(rows.bounds.back()).size()) + padding;
    const int top = canvas.height() + (columns.dim < 0 ? lineHeight / 2 : lineHeight + padding);
    const std::vector<int> xs = columns.pixels(left, columns.dim < 0 ? length / 3 : length,
                                               textWidth(widest) + 2 * padding),
                           ys = rows.pixels(top, rows.dim < 0 ? length / 3 : length, lineHeight);
    for (size_t bound = 0; rows.dim >= 0 && bound < ys.size(); ++bound)
      canvas.text(left - padding, ys[bound], std::to_string(rows.bounds[bound]),
                  {Align::Right, faintInk});
    for (size_t bound = 0; columns.dim >= 0 && bound < xs.size(); ++bound)
      canvas.text(xs[bound], top - 2 * padding, std::to_string(columns.bounds[bound]),
                  {Align::Centre, faintInk});
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      const size_t row = cell / columns.count(), column = cell % columns.count();
      const Shape &holders = cells[cell];
      canvas.box({xs[column], ys[row], xs[column + 1] - xs[column], ys[row + 1] - ys[row]},
                 {.fill = colourOf(holders), .dashed = layout.isPartial()},
                 concat(sliceOf(row, column, layer), " on ", nameAll("rank", holders)),
                 labelOf(holders));
    }
    return std::move(canvas).finish();
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> notes;
    if (cuts.size() > 2 && !parts.empty())
      notes.push_back(concat("dim ", rows.dim, " down, dim ", columns.dim, " across"));
    if (!hidden.empty())
      notes.push_back(concat(nameAll("dim", hidden), " not drawn"));
    for (int64_t dim = 0; dim < std::ssize(cuts); ++dim)
      if (isBlurred(dim))
        notes.push_back(concat("a hash deals out dim ", dim));
    if (merges)
      notes.emplace_back("several blocks drawn as one");
    if (const std::optional<Reduction> pending = layout.sharding().pendingReduction())
      notes.push_back(concat("ranks hold terms of a ", toString(*pending)));
    if (!empty.empty())
      notes.push_back("empty on " + nameAll("rank", empty));
    if (!absent.empty())
      notes.push_back("absent on " + nameAll("rank", absent));
    return notes;
  }

  const Layout &layout;
  /// The ranks that hold elements, and the others.
  std::vector<std::pair<int64_t, Part>> parts;
  Shape empty, absent;
  /// For each dimension, where any part starts or ends.
  std::vector<std::set<int64_t>> cuts;
  Bands rows, columns, layers;
  /// The other dimensions.
  Shape hidden;
  /// Whether a cell stands for several blocks.
  bool merges = false;
  std::map<Shape, size_t> groups;
};

} // namespace

void drawBlocks(Canvas &canvas, const Layout &layout) { BlockDrawing(layout).draw(canvas); }

} // namespace shardroute::runtime
