#include "TensorFiles.h"

#include "Runs.h"

#include <algorithm>
#include <set>

namespace shardroute::tool {
namespace {

constexpr std::string_view rankField = "{rank}";

Box wholeBox(const Shape &shape) { return {Shape(shape.size(), 0), shape}; }

bool isReplicated(const LocalTensor &tensor) {
  return tensor.layout() &&
         std::ranges::all_of(tensor.layout()->sharding().placements, &Placement::isReplicate);
}

/// Each list holds paths that end in a null.
Status requireDistinct(const std::vector<std::string> &lists) {
  std::set<std::string> seen;
  for (const std::string &list : lists) {
    std::istringstream paths(list);
    for (std::string path; std::getline(paths, path, '\0');)
      if (!seen.insert(path).second)
        return invalidArgument(path, ": two outputs name this file, but each needs its own");
  }
  return {};
}

} // namespace

bool FilePattern::isPerRank() const { return text_.find(rankField) != std::string::npos; }

std::string FilePattern::pathFor(int rank) const {
  std::string path = text_;
  for (size_t at = 0; (at = path.find(rankField, at)) != std::string::npos;)
    path.replace(at, rankField.size(), std::to_string(rank));
  return path;
}

Result<InputFile> InputFile::open(FilePattern pattern, int rank, const jit::Parameter &parameter) {
  std::string path = pattern.pathFor(rank);
  SHARDROUTE_TRY_VALUE(reader, NpyReader::open(path, parameter.type));
  jit::Parameter wanted = parameter;
  if (parameter.sharding && pattern.isPerRank())
    for (const Placement &placement : parameter.sharding->placements)
      if (placement.isShard())
        wanted.shape[placement.dim] = -1;
  if (!wanted.accepts(reader.shape()))
    return invalidArgument(path, ": has shape ", listToString(reader.shape()),
                           ", but the program wants ", wanted.typeName());
  return InputFile(std::move(pattern), std::move(reader));
}

Status InputFile::readOwnPart(runtime::Rank &rank, LocalTensor &tensor) const {
  const TensorInfo &info = tensor.info();
  // A whole file holds the sum of the terms, so only one rank may have it.
  if (!pattern_.isPerRank() && rank.rank() != 0 && tensor.layout() &&
      tensor.layout()->sharding().placements.front() == Placement::partial(Reduction::Sum)) {
    int64_t width = byteWidth(tensor.type());
    auto negativeZero = static_cast<int64_t>(uint64_t{1} << (8 * width - 1));
    rank.device().fill({product(info.shape), width, isFloat(tensor.type()) ? negativeZero : 0},
                       tensor.data());
    return {};
  }
  Box box = pattern_.isPerRank() ? wholeBox(info.shape) : Box{info.offset, info.shape};
  return tensor.produce([&](std::byte *host) { return reader_.read(box, host); });
}

Status InputFile::load(runtime::Rank &rank, LocalTensor &tensor) const {
  SHARDROUTE_TRY(rank.agree("read", readOwnPart(rank, tensor)));
  if (pattern_.isPerRank() && isReplicated(tensor))
    return requireEqualOnAllRanks(rank, tensor, pattern_.text(), "the argument is replicated");
  return {};
}

Status OutputFiles::stage(const std::string &name) {
  SHARDROUTE_TRY_VALUE(file, StagedFile::create(name));
  targets += file.targetPath() + '\0';
  staged.emplace(name, std::move(file));
  return {};
}

Status OutputFiles::reserve(const std::vector<std::string> &tensorPatterns,
                            const std::vector<std::string> &reportNames) {
  patterns = {tensorPatterns.begin(), tensorPatterns.end()};
  auto stageAll = [&]() -> Status {
    for (const FilePattern &pattern : patterns)
      if (pattern.isPerRank() || rank.rank() == 0)
        SHARDROUTE_TRY(stage(pattern.pathFor(rank.rank())));
    for (const std::string &name : reportNames)
      if (rank.rank() == 0 && !name.empty() && !isStream(name))
        SHARDROUTE_TRY(stage(name));
    return {};
  };
  SHARDROUTE_TRY(rank.agree("write", stageAll()));
  SHARDROUTE_TRY_VALUE(all, rank.gather("write", targets));
  return rank.agree("write", requireDistinct(all));
}

Status OutputFiles::writePart(const std::string &path, const std::string &name, ElementType type,
                              const Shape &whole, const Box &box, std::string_view data,
                              bool withHeader) {
  SHARDROUTE_TRY_VALUE(file, File::openToWrite(path, name));
  const std::string header = formatNpyHeader(type, whole);
  if (withHeader)
    SHARDROUTE_TRY(file.write(0, header.data(), std::ssize(header)));
  const int64_t width = byteWidth(type);
  SHARDROUTE_TRY(forEachRun(whole, box, [&](int64_t inWhole, int64_t inBox, int64_t count) {
    return file.write(std::ssize(header) + inWhole * width, &data[inBox * width], count * width);
  }));
  return file.close();
}

Status OutputFiles::writeTensor(size_t number, const LocalTensor &tensor) {
  const std::string name = patterns[number].pathFor(rank.rank());
  const TensorInfo &info = tensor.info();
  const std::optional<Layout> &layout = tensor.layout();
  std::string path = staged.contains(name) ? staged.at(name).stagingPath() : "";
  auto write = [&](const Shape &whole, const Box &box, bool withHeader) {
    return [&, whole, box, withHeader](std::string_view data) {
      return writePart(path, name, tensor.type(), whole, box, data, withHeader);
    };
  };
  auto writeAsOneFile = write(info.shape, wholeBox(info.shape), true);
  if (patterns[number].isPerRank())
    return rank.agree("write", tensor.consume(writeAsOneFile));
  if (layout && layout->isPartial()) {
    SHARDROUTE_TRY_VALUE(reduced, assembleOnRankZero(rank, tensor));
    return rank.agree("write", rank.rank() == 0 ? writeAsOneFile(reduced) : Status());
  }
  if (!layout)
    SHARDROUTE_TRY(requireEqualOnAllRanks(
        rank, tensor, name, "this is one file; put {rank} in its name for a file per rank"));

  SHARDROUTE_TRY_VALUE(paths, rank.allGather("write", path));
  path = paths.front();
  bool writes = layout ? layout->isFirstHolder(rank.rank()) : rank.rank() == 0;
  auto writeOwnPart = write(info.wholeShape, {info.offset, info.shape}, rank.rank() == 0);
  return rank.agree("write", writes ? tensor.consume(writeOwnPart) : Status());
}

Status OutputFiles::writeReport(const std::string &name, const std::string &text) {
  Status written;
  if (staged.contains(name))
    written = staged.at(name).writeText(text);
  else if (rank.rank() == 0)
    written = writeToStream(name, text);
  return rank.agree("write", written);
}

Status OutputFiles::commit() {
  Status outcome;
  for (auto &[name, file] : staged)
    if (outcome.ok())
      outcome = file.commit();
  return rank.agree("write", outcome);
}

} // namespace shardroute::tool
