#include "Canvas.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <array>

namespace shardroute::runtime {
namespace {

std::string escape(std::string_view text) {
  std::string escaped;
  for (char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&')
      escaped += concat("&#", int{letter}, ";");
    else
      escaped += letter >= ' ' && letter <= '~' ? letter : '?';
  }
  return escaped;
}

std::string titleOf(std::string_view tip) {
  return tip.empty() ? "" : concat("<title>", escape(tip), "</title>");
}

/// The figures go from left to right, and then on to the next row.
Figure layOut(const Section &section) {
  constexpr int pageWidth = 880, across = 32, down = 16;
  Canvas canvas;
  canvas.line(section.heading, {.bold = true}, SIZE_MAX);
  for (const std::string &line : section.legend)
    canvas.line(line, {.colour = faintInk}, SIZE_MAX);
  int x = 0, y = canvas.height() + down / 2;
  for (const Figure &figure : section.figures) {
    if (x > 0 && x + figure.width > pageWidth) {
      x = 0;
      y = canvas.height() + down;
    }
    canvas.place(x, y, figure);
    x += figure.width + across;
  }
  return std::move(canvas).finish();
}

} // namespace

void Canvas::reach(int right, int bottom) {
  figure_.width = std::max(figure_.width, right);
  figure_.height = std::max(figure_.height, bottom);
}

void Canvas::box(Box box, const BoxStyle &style, std::string_view tip, std::string_view label,
                 const char *labelColour) {
  figure_.elements +=
      concat(R"(<rect x=")", box.x, R"(" y=")", box.y, R"(" width=")", box.width, R"(" height=")",
             box.height, R"(" fill=")", style.fill, '"',
             style.stroke ? concat(R"( stroke=")", style.stroke, '"') : "",
             style.dashed ? R"( stroke-dasharray="3")" : "", ">", titleOf(tip), "</rect>\n");
  reach(box.x + box.width, box.y + box.height);
  if (!label.empty())
    text(box.x + box.width / 2, box.y + box.height / 2, label,
         {TextStyle::Align::Centre, labelColour}, tip);
}

void Canvas::text(int x, int y, std::string_view text, TextStyle style, std::string_view tip) {
  constexpr std::array anchors = {"", R"( text-anchor="middle")", R"( text-anchor="end")"};
  constexpr int middleToBaseline = 4;
  const auto align = static_cast<int>(style.align);
  figure_.elements +=
      concat(R"(<text x=")", x, R"(" y=")", y + middleToBaseline, R"(" fill=")", style.colour, '"',
             anchors[align], style.bold ? R"( font-weight="bold")" : "", ">", escape(text),
             titleOf(tip), "</text>\n");
  reach(x + textWidth(text.size()) * (2 - align) / 2, y + (lineHeight + 1) / 2);
}

void Canvas::line(std::string_view line, TextStyle style, size_t columns) {
  const int y = height() + lineHeight / 2;
  if (line.size() <= columns)
    text(0, y, line, style);
  else
    text(0, y, concat(line.substr(0, columns - 3), "..."), style, line);
}

void Canvas::place(int x, int y, const Figure &figure) {
  figure_.elements +=
      concat("<g transform=\"translate(", x, " ", y, ")\">\n", figure.elements, "</g>\n");
  reach(x + figure.width, y + figure.height);
}

std::string listInShort(const std::vector<int64_t> &numbers) {
  std::string text;
  for (size_t first = 0, count = 0; first < numbers.size(); first += count) {
    const std::span rest = std::span(numbers).subspan(first);
    const int64_t step = rest.size() > 1 ? rest[1] - rest[0] : 0;
    for (count = 1; count < rest.size() && rest[count] - rest[count - 1] == step;)
      ++count;
    text += concat(first > 0 ? "," : "", rest[0]);
    if (step == 1)
      text += concat("-", rest[count - 1]);
    else if (count > 4)
      text += concat(",", rest[1], ",...,", rest[count - 1]);
    else
      count = 1;
  }
  return text;
}

std::string nameAll(const char *noun, const std::vector<int64_t> &numbers) {
  return concat(noun, numbers.size() == 1 ? " " : "s ", listInShort(numbers));
}

std::string toSvg(const Picture &picture) {
  constexpr int margin = 16;
  Canvas canvas;
  for (const Section &section : picture)
    canvas.place(margin, canvas.height() + (canvas.height() > 0 ? 2 : 1) * margin, layOut(section));
  const Figure page = std::move(canvas).finish();
  const int width = page.width + margin, height = page.height + margin;
  return concat(R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", width, R"(" height=")",
                height, R"(" viewBox="0 0 )", width, " ", height,
                R"(" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="11")",
                R"( style="max-width: 100%; height: auto">)", "\n",
                R"(<rect width="100%" height="100%" rx="6" fill=")", paper, "\"/>\n", page.elements,
                "</svg>\n");
}

} // namespace shardroute::runtime
