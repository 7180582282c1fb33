// Ops on which MLIR's parser, or the verifier that it runs, would crash.
#pragma once

#include "Tokens.h"

#include <llvm/ADT/StringMap.h>

#include <optional>
#include <string>

namespace shardroute {

/// MLIR parses, walks and prints by recursion. This much fits in the stack of a small thread.
inline constexpr int64_t maxNesting = 256;

inline constexpr const char *emptyTransposeMessage =
    "linalg.transpose permutes 0 dimensions, but needs at least 1; a tensor of rank 0 is its own "
    "transpose";

class ParserTraps {
public:
  struct Trap {
    /// The op's name, within the text.
    llvm::StringRef op;
    std::string message;
  };

  /// Must see all tokens, in order.
  std::optional<Trap> add(llvm::StringRef token, const Tokens &following);

private:
  /// Takes a type, and gives that of its elements.
  llvm::StringRef takeType(Tokens &tokens) const;
  std::optional<std::string> screenElementwise(Tokens tokens) const;

  llvm::StringMap<llvm::StringRef> elementsOfAlias;
  /// The last one whose permutation is still to come.
  llvm::StringRef transpose;
};

} // namespace shardroute
