// Outputs that appear whole, or not at all.
#pragma once

#include "File.h"

#include <optional>

namespace shardroute::tool {

/// A name that is removed when this is dropped, or when a signal that can be caught ends the
/// process.
class TemporaryName {
public:
  explicit TemporaryName(std::string path);
  TemporaryName(TemporaryName &&other) noexcept;
  TemporaryName &operator=(TemporaryName &&) = delete;
  ~TemporaryName();

  const std::string &path() const { return path_; }

private:
  std::string path_;
};

/// A file that is written in its target's folder, and takes the target's place only on `commit`.
/// Nothing can remove a name after SIGKILL, so it gets one as late as the file system allows.
class StagedFile {
public:
  static Result<StagedFile> create(const std::string &name);

  /// With links resolved, so that two names of one file are equal.
  const std::string &targetPath() const { return target_; }

  /// A path by which this process can open the file.
  Result<std::string> path();
  /// Gives the file a temporary name, by which other hosts can open it too.
  Result<std::string> namedPath();
  /// For `redeem`. Empty if the file has a name, or cannot do without.
  std::string ticket() const;
  /// A path to another process's file without a name, if this process can reach it.
  static std::optional<std::string> redeem(const std::string &ticket);

  Status writeText(std::string_view text);
  Status commit();

private:
  StagedFile(std::string name, std::string target)
      : name_(std::move(name)), target_(std::move(target)) {}

  std::string name_, target_;
  /// Keeps the file alive until it has a name.
  std::optional<File> unnamed_;
  std::optional<TemporaryName> temporary_;
};

} // namespace shardroute::tool
