// Runs passes and pipelines on a program, and prints the result.

#include "About.h"
#include "OutOfMemory.h"
#include "StagedFile.h"
#include "Tools.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Bytecode.h"
#include "shardroute/Dialect/ProgramText.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include <csignal>

namespace {

int fail(const llvm::Twine &message) {
  llvm::errs() << "shard-opt: " << message << "\n";
  return 1;
}

/// A file is replaced only once all is written, since it may be the input.
shardroute::Status writeResult(const std::string &name, std::string_view text) {
  using namespace shardroute::tool;
  if (const std::string stream = name == "-" ? "/dev/stdout" : name; isStream(stream))
    return writeToStream(stream, text);
  SHARDROUTE_TRY_VALUE(file, StagedFile::create(name));
  SHARDROUTE_TRY(file.writeText(text));
  return file.commit();
}

/// Lists the passes that have been registered so far.
void printHelp() {
  llvm::outs()
      << R"(Runs ShardRoute's passes on a program, and prints the result. Without a pass, it only checks
the program. To run a program, see shard-run.

usage: shard-opt [PROGRAM.mlir] [--PASS[="OPTION=VALUE ..."]]... [-o FILE]
       shard-opt gather.mlir --shard-spmd-pipeline="ranks=4 shapes=10x4,6 explain"

  -o FILE                     write there, and not to standard output
  --emit-bytecode             write bytecode, and not text
  --mlir-print-ir-after-all   print the program after each pass
  --mlir-print-debuginfo      print each op's place in the source
  --mlir-timing               print the time of each pass
  --list-passes               list MLIR's general passes too, such as --canonicalize and --cse
  --version                   print the version
  --help                      print this text; --help-hidden has every flag of MLIR and LLVM

Pipelines:
)";
  constexpr size_t indent = 2, column = 37;
  for (const char *name : {"shard-spmd-pipeline", "shard-cpu-pipeline", "shard-cuda-pipeline"})
    mlir::PassPipelineInfo::lookup(name)->printHelpStr(indent, column);
  llvm::outs() << "\n";
  mlir::printRegisteredPasses();
}

} // namespace

// MlirOptMain's own main would refuse a byte-order mark, and delete the output file on failure.
int shardroute::tool::optMain(int argc, char **argv) try {
  llvm::InitLLVM session(argc, argv);
  shardroute::tool::exitWhenOutOfMemory("shard-opt");
  std::signal(SIGXFSZ, SIG_IGN); // A write past the size limit should just fail.
  mlir::DialectRegistry registry;
  shardroute::registerDialects(registry);
  shardroute::registerPassesAndPipelines();
  if (shardroute::tool::answerAbout("shard-opt", {argv + 1, argv + argc}, printHelp))
    return 0;
  mlir::registerTransformsPasses();
  auto [inputName, outputName] =
      mlir::registerAndParseCLIOptions(argc, argv, "Runs ShardRoute's passes\n", registry);
  mlir::MlirOptMainConfig config = mlir::MlirOptMainConfig::createFromCLOptions();

  shardroute::Result<std::string> file = std::string();
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    file = shardroute::readProgramFile(inputName);
  if (!file.ok())
    return fail(file.status().message());
  const std::string text = shardroute::withoutByteOrderMark(std::exchange(*file, {}));
  const std::string name = inputName == "-" ? "<stdin>" : inputName;
  if (std::optional<shardroute::TextFault> fault = shardroute::screenProgram(text))
    return fail(fault->inProgram(name).message());
  if (const Status screened = screenBytecode(text, name, registerDialects); !screened.ok())
    return fail(screened.message());
  // The copy is aligned for bytecode.
  std::unique_ptr<llvm::MemoryBuffer> input = llvm::MemoryBuffer::getMemBufferCopy(text, name);
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (mlir::failed(mlir::MlirOptMain(stream, std::move(input), registry, config)))
    return 1;

  llvm::outs().flush();
  const shardroute::Status written = writeResult(outputName, result);
  return written.ok() ? 0 : fail(written.message());
} catch (const std::exception &error) {
  return fail(error.what());
}
