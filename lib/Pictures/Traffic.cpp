// A matrix of senders by receivers for each exchange.

#include "Canvas.h"
#include "TrafficTable.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <numeric>

namespace shardroute::runtime {
namespace {

using Align = TextStyle::Align;

/// With more different exchanges than this, those of one name are added up.
constexpr size_t mostMatrices = 24;
/// With more rows than this, cells have no room for figures.
constexpr int mostLabelledRows = 8;

/// "1,048,576 bytes"
std::string inBytes(int64_t bytes) {
  std::string digits = std::to_string(bytes);
  for (int64_t place = std::ssize(digits) - 3; place > 0; place -= 3)
    digits.insert(place, ",");
  return digits + (bytes == 1 ? " byte" : " bytes");
}

/// In at most five characters, as in "9.8K".
std::string roughly(int64_t bytes) {
  if (bytes < 10'000)
    return std::to_string(bytes);
  const int power = std::ilogb(bytes) / 10;
  const double scaled = std::ldexp(bytes, -10 * power);
  return concat(std::fixed, std::setprecision(scaled < 10 ? 1 : 0), scaled, "KMGTPE"[power - 1]);
}

/// One hue, from light for a share near 0 to dark for 1, so that lightness alone tells.
std::string shadeOf(double share) {
  constexpr std::array<double, 3> light = {0xc6, 0xdb, 0xef}, dark = {0x08, 0x45, 0x94};
  std::string colour = "#";
  for (size_t channel = 0; channel < light.size(); ++channel)
    colour += concat(std::hex, std::setw(2), std::setfill('0'),
                     std::lround(std::lerp(light[channel], dark[channel], share)));
  return colour;
}

std::string nameOfBin(const RankBins &bins, int bin) {
  Shape ranks(std::min(bins.width, bins.ranks - bin * bins.width));
  std::iota(ranks.begin(), ranks.end(), bin * bins.width);
  return nameAll("rank", ranks);
}

Figure drawMatrix(const RankBins &bins, const Shape &bytes) {
  const bool labelled = bins.count <= mostLabelledRows;
  const int width = labelled ? textWidth(6) : lineHeight - 2, height = labelled ? 22 : width;
  constexpr int left = textWidth(5), top = 2 * lineHeight + 2, padding = 5;
  Canvas canvas;
  canvas.text(left + bins.count * width / 2, lineHeight / 2, "to", {Align::Centre, faintInk});
  canvas.text(0, top - lineHeight / 2, "from", {.colour = faintInk});
  canvas.box({left, top, bins.count * width, bins.count * height}, {"#f2f2f2", nullptr});
  for (int bin = 0; bin < bins.count; bin += labelled ? 1 : 4) {
    const std::string first = std::to_string(bin * bins.width);
    canvas.text(left + bin * width + width / 2, top - lineHeight / 2, first,
                {Align::Centre, faintInk});
    canvas.text(left - padding, top + bin * height + height / 2, first, {Align::Right, faintInk});
  }
  const auto most = static_cast<double>(std::ranges::max(bytes));
  for (int cell = 0; cell < std::ssize(bytes); ++cell) {
    if (bytes[cell] == 0)
      continue;
    const int from = cell / bins.count, to = cell % bins.count;
    const double share = static_cast<double>(bytes[cell]) / most;
    canvas.box(
        {left + to * width, top + from * height, width - 1, height - 1}, {shadeOf(share), nullptr},
        concat(nameOfBin(bins, from), " to ", nameOfBin(bins, to), ": ", inBytes(bytes[cell])),
        labelled ? roughly(bytes[cell]) : "", share > 0.6 ? paper : ink);
  }
  if (!labelled && most > 0)
    canvas.line("darkest: " + inBytes(std::ranges::max(bytes)), {.colour = faintInk});
  return std::move(canvas).finish();
}

/// With `isSum`, the bytes are those of all the exchanges together.
Figure drawExchange(const RankBins &bins, const RepeatedExchange &exchange, bool isSum) {
  const size_t count = exchange.numbers.size();
  Canvas canvas;
  canvas.line(count == 1 ? exchange.name
              : isSum    ? concat(exchange.name, ", sum of ", count)
                         : concat(exchange.name, ", ", count, " times"),
              {.bold = true});
  canvas.line(nameAll("exchange", exchange.numbers), {}, 30);
  canvas.line(concat(inBytes(std::reduce(exchange.bytes.begin(), exchange.bytes.end())),
                     count > 1 && !isSum ? " each" : "",
                     exchange.inPlace ? ", read in place" : ""));
  canvas.place(0, canvas.height(), drawMatrix(bins, exchange.bytes));
  return std::move(canvas).finish();
}

void addTo(RepeatedExchange &sum, const RepeatedExchange &exchange) {
  Shape numbers;
  std::ranges::merge(sum.numbers, exchange.numbers, std::back_inserter(numbers));
  sum.numbers = std::move(numbers);
  sum.bytes.resize(exchange.bytes.size());
  for (size_t cell = 0; cell < sum.bytes.size(); ++cell)
    sum.bytes[cell] += exchange.bytes[cell] * std::ssize(exchange.numbers);
}

std::vector<RepeatedExchange> sumsByName(const std::vector<RepeatedExchange> &exchanges) {
  std::vector<RepeatedExchange> sums;
  for (const RepeatedExchange &exchange : exchanges) {
    auto sum = std::ranges::find(sums, exchange.name, &RepeatedExchange::name);
    if (sum == sums.end())
      sum = sums.insert(sum, {exchange.name, exchange.inPlace});
    addTo(*sum, exchange);
  }
  return sums;
}

} // namespace

Status drawTraffic(Picture &picture, Messenger &rank, const ExchangeLog &log) {
  SHARDROUTE_TRY_VALUE(exchanges, gatherExchanges(rank, log));
  if (rank.rank() != 0)
    return {};
  const RankBins bins(rank.size());
  Section &section = picture.emplace_back(Section{"Traffic between ranks"});
  if (log.replays > 0)
    section.legend.push_back(concat("Not shown: ", counted(log.replays, "call"),
                                    " replayed from a CUDA graph, which hides its exchanges."));
  if (exchanges.empty()) {
    section.legend.emplace_back("No exchange was recorded.");
    return {};
  }
  section.legend.emplace_back("Bytes as measured. Each matrix has its own shades: darker is more.");
  if (bins.width > 1)
    section.legend.push_back(concat("A row or a column stands for ", bins.width, " ranks."));
  const bool addsUp = exchanges.size() > mostMatrices;
  if (addsUp)
    section.legend.push_back(concat(exchanges.size(), " different exchanges are too many to draw, ",
                                    "so those of one name are added up."));

  const std::vector<RepeatedExchange> drawn = addsUp ? sumsByName(exchanges) : exchanges;
  RepeatedExchange total{"total", /*inPlace=*/false};
  for (const RepeatedExchange &exchange : exchanges)
    addTo(total, exchange);
  for (const RepeatedExchange &exchange : drawn)
    section.figures.push_back(drawExchange(bins, exchange, addsUp));
  if (drawn.size() > 1)
    section.figures.push_back(drawExchange(bins, total, /*isSum=*/true));
  return {};
}

} // namespace shardroute::runtime
