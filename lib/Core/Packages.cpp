#include "shardroute/Core/Packages.h"

#include <filesystem>
#include <mutex>

namespace shardroute::runtime {
namespace {

std::mutex foldersMutex;
std::vector<std::string> packageFolders;

} // namespace

void setPackageFolders(std::vector<std::string> folders) {
  const std::scoped_lock lock(foldersMutex);
  packageFolders = std::move(folders);
}

std::optional<std::string> findInPackages(std::span<const std::string> files) {
  const std::scoped_lock lock(foldersMutex);
  std::error_code unreadable;
  for (const std::string &file : files)
    for (const std::filesystem::path folder : packageFolders)
      if (std::filesystem::exists(folder / file, unreadable))
        return folder / file;
  return std::nullopt;
}

} // namespace shardroute::runtime
