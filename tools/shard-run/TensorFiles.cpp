#include "TensorFiles.h"

#include "Runs.h"
#include "shardroute/Core/Resharding.h"
#include "shardroute/Runtime/Exchanges/Collectives.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace shardroute::tool {
namespace {

constexpr std::string_view rankField = "{rank}";

std::string ownReportOf(int rank) { return concat("rank", rank, ".json"); }

/// A whole file holds the sum of the terms, so only one of them may be read from it.
bool holdsLaterTermOfSum(const Layout &layout, int rank) {
  return layout.sharding().pendingReduction() == Reduction::Sum &&
         RankGroups(layout.mesh(), layout.sharding().pendingAxes()).memberOf(rank) > 0;
}

/// Collective. The total of the terms of this rank's part, which no rank holds all at once.
Result<LocalTensor> reduceTerms(runtime::Rank &rank, const LocalTensor &tensor) {
  const Layout &layout = *tensor.layout();
  const Shape axes = layout.sharding().axesOf(Placement::Kind::Partial);
  runtime::Rank &group = rank.group(layout.mesh(), axes);
  const int64_t count = tensor.bytes() / byteWidth(tensor.type());
  const Shape bounds = boundsOf(defaultSizes(count, group.size()));
  const runtime::CombineParams params{tensor.type(),
                                      layout.sharding().placements[axes.front()].reduction,
                                      {1, count, byteWidth(tensor.type())},
                                      bounds[1],
                                      group.size()};
  SHARDROUTE_TRY_VALUE(total, rank.agree("write", LocalTensor::allocate(rank, tensor.info(),
                                                                        tensor.type(), layout)));
  SHARDROUTE_TRY_VALUE(scratch, rank.agree("write", rank.device().allocate(params.scratchBytes())));
  SHARDROUTE_TRY(rank.communicator().setUp([&] {
    runtime::allReduce(group, params, bounds.data(), tensor.data(), total.data(), scratch.get());
    // Peers cannot see that this rank's device has failed, and would wait for it.
    rank.communicator().abort(rank.device().status());
    return rank.communicator().drain();
  }));
  return total;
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

Result<InputFile> InputFile::open(FilePattern pattern, const runtime::Rank &rank, const Shape &mesh,
                                  const jit::Parameter &parameter) {
  if (parameter.sharding && !parameter.sharding->axesOf(Placement::Kind::Root).empty()) {
    // Compiling reports a mesh that does not fit.
    Result<Shape> bound = bindMesh(mesh, rank.size());
    if (!bound.ok() || !parameter.sharding->includes(*bound, rank.rank()))
      return InputFile(std::move(pattern), std::nullopt);
  }
  std::string path = pattern.pathFor(rank.rank());
  SHARDROUTE_TRY_VALUE(reader, NpyReader::open(path, parameter.type));
  jit::Parameter wanted = parameter;
  if (parameter.sharding && pattern.isPerRank())
    for (const Placement &placement : parameter.sharding->placements)
      if (placement.isCut())
        wanted.shape[placement.dim] = -1;
  if (!wanted.accepts(reader.shape()))
    return invalidArgument(path, ": has shape ", listToString(reader.shape()),
                           ", but the program wants ", wanted.typeName());
  return InputFile(std::move(pattern), std::move(reader));
}

Status InputFile::readOwnPart(runtime::Rank &rank, LocalTensor &tensor) const {
  const TensorInfo &info = tensor.info();
  if (!reader_)
    return {};
  if (!pattern_.isPerRank() && tensor.layout() &&
      holdsLaterTermOfSum(*tensor.layout(), rank.rank())) {
    rank.device().fill({product(info.shape), byteWidth(tensor.type()),
                        runtime::identityBits(tensor.type(), Reduction::Sum)},
                       tensor.data());
    return {};
  }
  const Part part = pattern_.isPerRank() ? Part::whole(info.shape) : tensor.part();
  return tensor.produce([&](std::byte *host) { return reader_->read(part, host); });
}

Status InputFile::load(runtime::Rank &rank, LocalTensor &tensor) const {
  SHARDROUTE_TRY(rank.agree("read", readOwnPart(rank, tensor)));
  if (pattern_.isPerRank() && tensor.layout())
    return requireEqualReplicas(rank, tensor, pattern_.text(), "the argument is replicated");
  return {};
}

Status OutputFiles::stage(const std::string &name) {
  SHARDROUTE_TRY_VALUE(file, StagedFile::create(name));
  targets += file.targetPath() + '\0';
  staged.emplace(name, std::move(file));
  return {};
}

Status OutputFiles::reserve(const std::vector<std::string> &tensorPatterns,
                            std::span<const TensorInfo> results,
                            const std::vector<std::string> &reportNames) {
  patterns = {tensorPatterns.begin(), tensorPatterns.end()};
  auto stageAll = [&]() -> Status {
    for (size_t number = 0; number < patterns.size(); ++number)
      if (patterns[number].isPerRank() ? results[number].present : rank.rank() == 0)
        SHARDROUTE_TRY(stage(patterns[number].pathFor(rank.rank())));
    for (const std::string &name : reportNames)
      if (rank.rank() == 0 && !name.empty() && !isStream(name))
        SHARDROUTE_TRY(stage(name));
    return {};
  };
  SHARDROUTE_TRY(rank.agree("write", stageAll()));
  SHARDROUTE_TRY_VALUE(all, rank.gather("write", targets));
  return rank.agree("write", requireDistinct(all));
}

Result<std::string> OutputFiles::reserveOwnReport(const std::string &folderName) {
  std::string name = concat(folderName, "/", ownReportOf(rank.rank()));
  folder.emplace(folderName);
  SHARDROUTE_TRY(rank.agree("write", Status()));
  SHARDROUTE_TRY(rank.agree("write", folder->create()));
  SHARDROUTE_TRY(rank.agree("write", stage(name)));
  return name;
}

Status OutputFiles::removeStaleReports() const {
  if (!folder || rank.rank() != 0)
    return {};
  return folder->removeIf([&](const std::string &name) {
    int number = 0;
    const size_t digits = std::min(name.find_first_of("0123456789"), name.size());
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    return number >= rank.size() && name == ownReportOf(number);
  });
}

Result<std::string> OutputFiles::shareFile(const std::string &name) {
  StagedFile *own = rank.rank() == 0 ? &staged.at(name) : nullptr;
  SHARDROUTE_TRY_VALUE(tickets, rank.allGather("write", own ? own->ticket() : ""));
  const std::optional<std::string> unnamed = StagedFile::redeem(tickets.front());
  SHARDROUTE_TRY_VALUE(reached, rank.tradeWords("write", Shape(rank.size(), unnamed.has_value())));
  if (unnamed && std::ranges::count(reached, 0) == 0)
    return *unnamed;

  SHARDROUTE_TRY_VALUE(
      named, rank.agree("write", own ? own->namedPath() : Result<std::string>(std::string())));
  SHARDROUTE_TRY_VALUE(paths, rank.allGather("write", named));
  if (!own)
    namesOfRankZero.emplace_back(paths.front());
  return paths.front();
}

Status OutputFiles::writePart(const std::string &path, const std::string &name, ElementType type,
                              const Shape &whole, const Part &part, std::string_view data,
                              bool withHeader) {
  SHARDROUTE_TRY_VALUE(file, File::openToWrite(path, name));
  const std::string header = formatNpyHeader(type, whole);
  if (withHeader)
    SHARDROUTE_TRY(file.write(0, header.data(), std::ssize(header)));
  const int64_t width = byteWidth(type);
  SHARDROUTE_TRY(forEachRun(whole, part, [&](int64_t inWhole, int64_t inPart, int64_t count) {
    return file.write(std::ssize(header) + inWhole * width, &data[inPart * width], count * width);
  }));
  return file.close();
}

Status OutputFiles::writeTensor(size_t number, const LocalTensor &tensor) {
  const std::string name = patterns[number].pathFor(rank.rank());
  const TensorInfo &info = tensor.info();
  const std::optional<Layout> &layout = tensor.layout();
  auto writeOwnFile = [&](std::string_view data) -> Status {
    SHARDROUTE_TRY_VALUE(path, staged.at(name).path());
    return writePart(path, name, tensor.type(), info.shape, Part::whole(info.shape), data, true);
  };
  if (patterns[number].isPerRank())
    return rank.agree("write", info.present ? tensor.consume(writeOwnFile) : Status());
  SHARDROUTE_TRY_VALUE(total, layout && layout->isPartial() ? reduceTerms(rank, tensor) : tensor);
  if (!layout)
    SHARDROUTE_TRY(requireEqualReplicas(
        rank, tensor, name, "this is one file; put {rank} in its name for a file per rank"));

  SHARDROUTE_TRY_VALUE(path, shareFile(name));
  const bool writes = layout ? layout->isFirstHolder(rank.rank()) : rank.rank() == 0;
  int first = 0;
  while (layout && !layout->isFirstHolder(first))
    ++first;
  auto writeOwnPart = [&](std::string_view data) {
    return writePart(path, name, tensor.type(), info.wholeShape, tensor.part(), data,
                     rank.rank() == first);
  };
  return rank.agree("write", writes ? total.consume(writeOwnPart) : Status());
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
  auto forEachFile = [&](auto step) {
    Status outcome;
    for (auto &[name, file] : staged)
      if (outcome.ok())
        outcome = step(file);
    return rank.agree("write", outcome);
  };
  // A name may need room on the disk, so all get theirs before any target is replaced.
  SHARDROUTE_TRY(forEachFile([](StagedFile &file) { return file.namedPath().status(); }));
  SHARDROUTE_TRY(rank.agree("write", removeStaleReports()));
  return forEachFile([](StagedFile &file) { return file.commit(); });
}

} // namespace shardroute::tool
