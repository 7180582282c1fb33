#include "About.h"

#include "shardroute/Core/Errors.h"

#include <llvm-c/Core.h>
#include <llvm/Support/raw_ostream.h>

namespace shardroute::tool {

std::string versionText(std::string_view tool) {
  // That of the library which is loaded, not of the headers.
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return concat(tool, " " SHARDROUTE_VERSION "\n", "Part of ShardRoute, on LLVM and MLIR ", major,
                ".", minor, ".", patch, "\n");
}

bool answerAbout(std::string_view tool, std::span<char *const> arguments, void (*printHelp)()) {
  for (std::string_view word : arguments) {
    if (word == "--")
      break;
    if (word == "--help" || word == "-help" || word == "-h") {
      printHelp();
      return true;
    }
    if (word == "--version" || word == "-version") {
      llvm::outs() << versionText(tool);
      return true;
    }
  }
  return false;
}

} // namespace shardroute::tool
