// --version and --help.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace shardroute::tool {

std::string versionText(std::string_view tool);

/// For a tool whose flags LLVM parses. If the arguments ask for help or for the version, prints
/// that and returns true. LLVM's own help, with the flags of all its targets, is `--help-hidden`.
bool answerAbout(std::string_view tool, std::span<char *const> arguments, void (*printHelp)());

} // namespace shardroute::tool
