// Files read and written at offsets, with errors that name them.
#pragma once

#include "shardroute/Status.h"

#include <cerrno>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>

namespace shardroute::tool {

/// As in "out.npy: cannot write: No space left on device".
Status fileFailure(const std::string &name, const char *action,
                   std::error_code error = {errno, std::generic_category()});

class File {
public:
  static Result<File> openToRead(const std::string &path);
  /// Opens a file that exists. Messages call it `name`.
  static Result<File> openToWrite(const std::string &path, const std::string &name);
  /// Likewise a new one, as `flags` tell `open` to make it.
  static Result<File> create(const std::string &path, const std::string &name, int flags);

  File(File &&other) noexcept;
  File &operator=(File &&) = delete;
  ~File();

  const std::string &name() const { return name_; }
  int descriptor() const { return descriptor_; }
  int64_t size() const { return size_; }

  Status read(int64_t offset, void *data, int64_t bytes) const;
  Status write(int64_t offset, const void *data, int64_t bytes) const;
  /// Network file systems report failed writes only here.
  Status close();

private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
  int64_t size_ = 0;
};

/// A folder that several ranks write to. If it was new, the last of them to drop this removes it
/// again, unless it holds files by then.
class OutputFolder {
public:
  explicit OutputFolder(std::string name);
  OutputFolder(const OutputFolder &) = delete;
  OutputFolder &operator=(const OutputFolder &) = delete;
  ~OutputFolder();

  /// Only once all ranks have looked whether it is new.
  Status create() const;
  /// Removes the files in it that have such a name.
  Status removeIf(const std::function<bool(const std::string &)> &isStale) const;

private:
  std::string name_;
  bool isNew_;
};

/// Whether the name stands for a terminal, a pipe or a device, which cannot be staged.
bool isStream(const std::string &name);
Status writeToStream(const std::string &name, std::string_view text);

} // namespace shardroute::tool
