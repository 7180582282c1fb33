#include "StagedFile.h"

#include "shardroute/Core/Errors.h"

#include <fcntl.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Signals.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

namespace shardroute::tool {
namespace {

namespace fs = std::filesystem;

std::string pathOf(const File &file) { return concat("/proc/self/fd/", file.descriptor()); }

/// Differs between any two files that exist, on whichever hosts. Empty if it cannot be told.
std::string identityOf(const std::string &path) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat facts{};
  return boot.empty() || ::stat(path.c_str(), &facts) != 0
             ? ""
             : concat(boot, ":", facts.st_dev, ":", facts.st_ino);
}

/// Gives a new file the permissions of the one that it is to replace, if there is one.
void inheritPermissions(const File &file, const std::string &target) {
  if (struct stat facts{}; ::stat(target.c_str(), &facts) == 0)
    ::fchmod(file.descriptor(), facts.st_mode & ALLPERMS);
}

} // namespace

TemporaryName::TemporaryName(std::string path) : path_(std::move(path)) {
  llvm::sys::RemoveFileOnSignal(path_);
  // That has taken over this signal too, but a write past the size limit should just fail.
  std::signal(SIGXFSZ, SIG_IGN);
}

TemporaryName::TemporaryName(TemporaryName &&other) noexcept
    : path_(std::exchange(other.path_, {})) {}

TemporaryName::~TemporaryName() {
  if (!path_.empty())
    ::unlink(path_.c_str());
}

Result<StagedFile> StagedFile::create(const std::string &name) {
  std::error_code error, absent;
  fs::file_status existing = fs::status(name, absent);
  if (fs::exists(existing) && !fs::is_regular_file(existing))
    return invalidArgument(name, ": is a ",
                           fs::is_directory(existing) ? "directory" : "pipe or device",
                           ", but must be a regular file");
  if (fs::exists(existing) && ::access(name.c_str(), W_OK) != 0)
    return fileFailure(name, "write");
  fs::path target = fs::weakly_canonical(fs::absolute(name, error), error);
  if (error)
    return fileFailure(name, "write", error);

  StagedFile staged(name, target);
  if (Result<File> file = File::create(target.parent_path(), name, O_TMPFILE);
      file.ok() && ::access(pathOf(*file).c_str(), F_OK) == 0) {
    inheritPermissions(staged.unnamed_.emplace(std::move(*file)), target);
    return staged;
  }
  // As on NFS. For now, only find out whether a file can be made.
  SHARDROUTE_TRY(staged.namedPath().status());
  staged.temporary_.reset();
  return staged;
}

Result<std::string> StagedFile::path() { return unnamed_ ? pathOf(*unnamed_) : namedPath(); }

Result<std::string> StagedFile::namedPath() {
  if (temporary_)
    return temporary_->path();
  // Only the file's own name is a pattern, since a folder's may hold a %.
  llvm::SmallString<64> unique;
  llvm::sys::fs::createUniquePath(".shardroute-%%%%%%%%%%%.tmp", unique, /*MakeAbsolute=*/false);
  TemporaryName temporary(fs::path(target_).parent_path() / unique.c_str());
  if (!unnamed_) {
    SHARDROUTE_TRY_VALUE(file, File::create(temporary.path(), name_, O_CREAT | O_EXCL));
    inheritPermissions(file, target_);
  } else if (::linkat(AT_FDCWD, pathOf(*unnamed_).c_str(), AT_FDCWD, temporary.path().c_str(),
                      AT_SYMLINK_FOLLOW) != 0) {
    return fileFailure(name_, "write");
  }
  unnamed_.reset();
  return temporary_.emplace(std::move(temporary)).path();
}

std::string StagedFile::ticket() const {
  return unnamed_ ? concat("/proc/", getpid(), "/fd/", unnamed_->descriptor(), " ",
                           identityOf(pathOf(*unnamed_)))
                  : "";
}

std::optional<std::string> StagedFile::redeem(const std::string &ticket) {
  std::string path, identity;
  std::istringstream(ticket) >> path >> identity;
  // On another host, or in another container, that path may lead to a stranger's file.
  if (identity.empty() || identityOf(path) != identity)
    return std::nullopt;
  return path;
}

Status StagedFile::writeText(std::string_view text) {
  SHARDROUTE_TRY_VALUE(staging, path());
  SHARDROUTE_TRY_VALUE(file, File::openToWrite(staging, name_));
  SHARDROUTE_TRY(file.write(0, text.data(), std::ssize(text)));
  return file.close();
}

Status StagedFile::commit() {
  // A link cannot replace a file.
  SHARDROUTE_TRY_VALUE(staging, namedPath());
  return ::rename(staging.c_str(), target_.c_str()) == 0 ? Status() : fileFailure(name_, "replace");
}

} // namespace shardroute::tool
