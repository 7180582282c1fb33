// Files that Python packages bring, such as NVIDIA's libraries. They are preferred to the system's.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace shardroute::runtime {

/// Where packages are installed, in the order of Python's `sys.path`. There are none at first.
void setPackageFolders(std::vector<std::string> folders);

/// The first of the `files` that one of those folders has.
std::optional<std::string> findInPackages(std::span<const std::string> files);

} // namespace shardroute::runtime
