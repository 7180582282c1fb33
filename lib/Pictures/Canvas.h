// Drawing in SVG. All text is ASCII in a fixed-width font, so its size is known without the font.
#pragma once

#include "shardroute/Pictures/Picture.h"

#include <cstdint>
#include <string_view>

namespace shardroute::runtime {

inline constexpr int lineHeight = 15;
/// The pixels that so many characters take.
constexpr int textWidth(size_t characters) { return static_cast<int>(characters * 20 + 2) / 3; }

inline constexpr const char *ink = "#1a1a1a", *faintInk = "#595959", *paper = "#ffffff";

struct Box {
  int x, y, width, height;
};

struct BoxStyle {
  std::string fill;
  const char *stroke = ink;
  bool dashed = false;
};

struct TextStyle {
  enum class Align : uint8_t { Left, Centre, Right };

  Align align = Align::Left;
  const char *colour = ink;
  bool bold = false;
};

/// A figure that grows to hold what is drawn on it.
class Canvas {
public:
  int height() const { return figure_.height; }

  /// `tip` shows when the pointer is on the box, and `label` in its middle.
  void box(Box box, const BoxStyle &style, std::string_view tip = {}, std::string_view label = {},
           const char *labelColour = ink);
  /// `y` is the middle of the line.
  void text(int x, int y, std::string_view text, TextStyle style = {}, std::string_view tip = {});
  /// Adds a line below all else. One of more than `columns` characters is cut short, but for its
  /// tip.
  void line(std::string_view text, TextStyle style = {}, size_t columns = 44);
  void place(int x, int y, const Figure &figure);

  Figure finish() && { return std::move(figure_); }

private:
  void reach(int right, int bottom);

  Figure figure_;
};

/// Ascending numbers in short, as in "0-3,8" or "0,4,...,252".
std::string listInShort(const std::vector<int64_t> &numbers);
/// "rank 3", "ranks 0-2"
std::string nameAll(const char *noun, const std::vector<int64_t> &numbers);

} // namespace shardroute::runtime
