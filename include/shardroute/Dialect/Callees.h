// The functions that `shard.call` can call. The .td files under lib/Runtime describe them.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <vector>

namespace shardroute {

enum class Callee : uint32_t {
#define GET_CALLEES
#include "shardroute/Dialect/Callees.inc"
};

struct CalleeSignature {
  llvm::StringRef name;
  /// The names of the words of its parameters, and of its buffers.
  std::vector<llvm::StringRef> words, buffers;
  std::vector<int64_t> writes;
  /// It reads any number of buffers instead.
  bool isVariadic;
};

const CalleeSignature &signatureOf(Callee callee);

} // namespace shardroute
