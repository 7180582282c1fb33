// Tells an editor about programs, in the Language Server Protocol.

#include "About.h"
#include "OutOfMemory.h"
#include "Screening.h"
#include "Tools.h"
#include "shardroute/Transforms/Passes.h"

#include <mlir/Tools/mlir-lsp-server/MlirLspServerMain.h>

namespace {

void printHelp() {
  llvm::outs()
      << R"(A language server for ShardRoute's .mlir files: errors as you type, hover, completion,
definitions and references. An editor starts it, and talks to it on standard input and output.

usage: shard-lsp-server [--log=error|info|verbose]

  --log=LEVEL   how much to write to standard error; default: info
  --pretty      indent the JSON of each message
  --version     print the version
  --help        print this text

In VS Code, install the extension "MLIR" and set:
  "mlir.server_path": "shard-lsp-server"
In Neovim:
  vim.lsp.config("shard", { cmd = { "shard-lsp-server" }, filetypes = { "mlir" } })
  vim.lsp.enable("shard")
)";
}

} // namespace

int shardroute::tool::lspServerMain(int argc, char **argv) {
  if (shardroute::tool::answerAbout("shard-lsp-server", {argv + 1, argv + argc}, printHelp))
    return 0;
  shardroute::tool::exitWhenOutOfMemory("shard-lsp-server");
  shardroute::tool::screenStandardInput();
  mlir::DialectRegistry registry;
  shardroute::registerDialects(registry);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
