// The files of --input and --output, as one rank reads and writes them.
#pragma once

#include "LocalTensor.h"
#include "NpyReader.h"
#include "StagedFile.h"
#include "shardroute/Compile.h"
#include "shardroute/JIT/Source.h"

namespace shardroute::tool {

/// A file name, in which {rank} stands for a file per rank.
class FilePattern {
public:
  explicit FilePattern(std::string text) : text_(std::move(text)) {}

  const std::string &text() const { return text_; }
  bool isPerRank() const;
  std::string pathFor(int rank) const;

private:
  std::string text_;
};

class InputFile {
public:
  /// Reads the header, and checks it against the argument as far as one rank can. A rank that
  /// `root` leaves out opens nothing. `mesh` may have an open axis.
  static Result<InputFile> open(FilePattern pattern, const runtime::Rank &rank, const Shape &mesh,
                                const jit::Parameter &parameter);

  const FilePattern &pattern() const { return pattern_; }
  ArgumentShape shape() const {
    return {reader_ ? reader_->shape() : Shape(), !pattern_.isPerRank()};
  }

  /// Collective.
  Status load(runtime::Rank &rank, LocalTensor &tensor) const;

private:
  InputFile(FilePattern pattern, std::optional<NpyReader> reader)
      : pattern_(std::move(pattern)), reader_(std::move(reader)) {}

  Status readOwnPart(runtime::Rank &rank, LocalTensor &tensor) const;

  FilePattern pattern_;
  std::optional<NpyReader> reader_;
};

/// The files that a run makes. None takes its name before all are complete.
class OutputFiles {
public:
  explicit OutputFiles(runtime::Rank &rank) : rank(rank) {}

  // All of these are collective.

  /// Reserves the files, so that a name that cannot be written fails before the program runs.
  Status reserve(const std::vector<std::string> &tensorPatterns,
                 std::span<const TensorInfo> results, const std::vector<std::string> &reportNames);
  /// Before `reserve`, for a report that each rank writes to rank<r>.json in that folder. Gives
  /// this rank's name. `commit` removes those of ranks that only an earlier run had.
  Result<std::string> reserveOwnReport(const std::string &folderName);
  Status writeTensor(size_t number, const LocalTensor &tensor);
  /// The text of rank 0 counts, unless each rank has a report of its own.
  Status writeReport(const std::string &name, const std::string &text);
  Status commit();

private:
  Status stage(const std::string &name);
  Status removeStaleReports() const;
  /// Collective. A path by which this rank can open the file that rank 0 has staged.
  Result<std::string> shareFile(const std::string &name);
  Status writePart(const std::string &path, const std::string &name, ElementType type,
                   const Shape &whole, const Part &part, std::string_view data, bool withHeader);

  runtime::Rank &rank;
  std::vector<FilePattern> patterns;
  /// Before the files, so that it outlives them.
  std::optional<OutputFolder> folder;
  /// The files that this rank made, by name.
  std::map<std::string, StagedFile> staged;
  /// The names of rank 0's files, which it cannot remove if it is killed.
  std::vector<TemporaryName> namesOfRankZero;
  /// Where this rank's files will go, each path ending in a null.
  std::string targets;
};

} // namespace shardroute::tool
