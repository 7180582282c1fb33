// Runs passes and pipelines on a program, and prints the result.

#include "shardroute/Dialect/ProgramText.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

namespace {

int fail(const llvm::Twine &message) {
  llvm::errs() << "shard-opt: " << message << "\n";
  return 1;
}

} // namespace

// MlirOptMain's own main would refuse a byte-order mark, and delete the output file on failure.
int main(int argc, char **argv) {
  llvm::InitLLVM session(argc, argv);
  mlir::DialectRegistry registry;
  shardroute::registerDialects(registry);
  shardroute::registerPassesAndPipelines();
  mlir::registerTransformsPasses();
  auto [inputName, outputName] =
      mlir::registerAndParseCLIOptions(argc, argv, "Runs ShardRoute's passes\n", registry);
  mlir::MlirOptMainConfig config = mlir::MlirOptMainConfig::createFromCLOptions();

  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = llvm::MemoryBuffer::getMemBuffer("");
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    input = mlir::openInputFile(inputName, &error);
  if (!input)
    return fail(error);
  input = llvm::MemoryBuffer::getMemBufferCopy(shardroute::withoutByteOrderMark(input->getBuffer()),
                                               input->getBufferIdentifier());
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (mlir::failed(mlir::MlirOptMain(stream, std::move(input), registry, config)))
    return 1;

  std::unique_ptr<llvm::ToolOutputFile> output = mlir::openOutputFile(outputName, &error);
  if (!output)
    return fail(error);
  output->os() << result;
  output->keep();
  return 0;
}
