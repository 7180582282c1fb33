// What happens to bytecode before MLIR's verifier sees it.
#pragma once

#include "shardroute/Status.h"

#include <mlir/IR/DialectRegistry.h>

#include <string>
#include <string_view>

namespace shardroute {

/// Refuses what `screenProgram` would refuse in the same program as text. Passes text, and bytecode
/// that cannot be read, which its real reader will explain.
Status screenBytecode(std::string_view program, const std::string &name,
                      void (*registerDialects)(mlir::DialectRegistry &));

} // namespace shardroute
