// Compiled once for each tool, whose function is SHARDROUTE_TOOL_MAIN.

#include "Tools.h"
#include "shardroute/Core/Packages.h"

#include <cstdlib>
#include <sstream>

int main(int argc, char **argv) {
  // From python/_shardroute_tools.py.
  if (const char *path = std::getenv("_SHARDROUTE_PACKAGE_PATH")) {
    std::vector<std::string> folders;
    std::istringstream rest(path);
    for (std::string folder; std::getline(rest, folder, ':');)
      folders.push_back(folder);
    shardroute::runtime::setPackageFolders(std::move(folders));
  }
  return shardroute::tool::SHARDROUTE_TOOL_MAIN(argc, argv);
}
