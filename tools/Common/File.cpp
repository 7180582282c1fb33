#include "File.h"

#include "shardroute/Core/Errors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <utility>

namespace shardroute::tool {
namespace {

namespace fs = std::filesystem;

/// Repeats `step(done)`, a `pread` or `pwrite`, until all bytes have moved.
template <typename Step>
Status transfer(const std::string &name, const char *action, int64_t bytes, Step step) {
  for (int64_t done = 0; done < bytes;) {
    int64_t moved = step(done);
    if (moved == 0)
      return invalidArgument(name, ": cannot ", action, ": the file ends ", bytes - done,
                             " bytes early");
    if (moved < 0 && errno != EINTR)
      return fileFailure(name, action);
    done += std::max<int64_t>(moved, 0);
  }
  return {};
}

} // namespace

Status fileFailure(const std::string &name, const char *action, std::error_code error) {
  return invalidArgument(name, ": cannot ", action, ": ", error.message());
}

Result<File> File::openToRead(const std::string &path) {
  // Without O_NONBLOCK, a pipe that nobody writes to would hang this.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return fileFailure(path, "open");
  File file(descriptor, path);
  struct stat facts{};
  if (::fstat(descriptor, &facts) != 0)
    return fileFailure(path, "open");
  if (!S_ISREG(facts.st_mode))
    return invalidArgument(path, ": is a ", S_ISDIR(facts.st_mode) ? "directory" : "pipe or device",
                           ", but must be a regular file");
  file.size_ = facts.st_size;
  return file;
}

Result<File> File::openToWrite(const std::string &path, const std::string &name) {
  int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT)
    return invalidArgument(name, ": this rank does not see the file that rank 0 made; use a shared "
                                 "file system, or {rank} in the name");
  if (descriptor < 0)
    return fileFailure(name, "write");
  return File(descriptor, name);
}

Result<File> File::create(const std::string &path, const std::string &name, int flags) {
  int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0)
    return fileFailure(name, "write");
  return File(descriptor, name);
}

File::File(File &&other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)),
      size_(other.size_) {}

File::~File() {
  if (descriptor_ >= 0)
    ::close(descriptor_);
}

Status File::read(int64_t offset, void *data, int64_t bytes) const {
  return transfer(name_, "read", bytes, [&](int64_t done) {
    return ::pread(descriptor_, static_cast<char *>(data) + done, bytes - done, offset + done);
  });
}

Status File::write(int64_t offset, const void *data, int64_t bytes) const {
  return transfer(name_, "write", bytes, [&](int64_t done) {
    return ::pwrite(descriptor_, static_cast<const char *>(data) + done, bytes - done,
                    offset + done);
  });
}

Status File::close() {
  return ::close(std::exchange(descriptor_, -1)) == 0 ? Status() : fileFailure(name_, "write");
}

OutputFolder::OutputFolder(std::string name)
    : name_(std::move(name)), isNew_(::access(name_.c_str(), F_OK) != 0) {}

OutputFolder::~OutputFolder() {
  if (isNew_)
    ::rmdir(name_.c_str());
}

Status OutputFolder::create() const {
  if (::mkdir(name_.c_str(), 0777) != 0 && errno != EEXIST)
    return fileFailure(name_, "create");
  std::error_code absent;
  return fs::is_directory(name_, absent)
             ? Status()
             : invalidArgument(name_, ": is a file, but must be a directory");
}

Status OutputFolder::removeIf(const std::function<bool(const std::string &)> &isStale) const {
  std::error_code error;
  for (fs::directory_iterator entry(name_, error); !error && entry != fs::directory_iterator();
       entry.increment(error))
    if (isStale(entry->path().filename()) && ::unlink(entry->path().c_str()) != 0)
      return fileFailure(entry->path(), "remove");
  return error ? fileFailure(name_, "list", error) : Status();
}

bool isStream(const std::string &name) {
  std::error_code absent;
  return name == "/dev/stdout" || name == "/dev/stderr" || fs::is_other(name, absent);
}

Status writeToStream(const std::string &name, std::string_view text) {
  // Opened anew, a standard stream that goes to a file would have a position of its own.
  std::ofstream other;
  std::ostream *stream = name == "/dev/stdout"   ? &std::cout
                         : name == "/dev/stderr" ? &std::cerr
                                                 : &other;
  if (stream == &other)
    other.open(name);
  return *stream << text << std::flush ? Status() : fileFailure(name, "write");
}

} // namespace shardroute::tool
