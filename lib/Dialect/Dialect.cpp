#include "shardroute/Dialect/Dialect.h"

#include <mlir/Bytecode/BytecodeImplementation.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Transforms/InliningUtils.h>

#include "shardroute/Dialect/Dialect.cpp.inc"

using namespace mlir;

namespace shardroute {
namespace {

/// An op that ends up in the wrong kind of function is refused by its verifier.
struct InlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const override { return true; }
};

/// Bytecode stores an op's attributes by position, so adding or reordering one needs a new version.
/// The op then reads the old layout in a `readProperties` of its own, by `getDialectVersion`; a
/// change of meaning goes into `upgradeFromVersion`. All versions so far hold programs alike.
struct BytecodeInterface : BytecodeDialectInterface {
  explicit BytecodeInterface(Dialect *dialect) : BytecodeDialectInterface(dialect) {}
  static constexpr uint64_t currentVersion = 2;

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(currentVersion);
  }

  std::unique_ptr<DialectVersion> readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > currentVersion) {
      reader.emitError() << "the bytecode has version " << version
                         << " of the shard dialect, but this release reads up to "
                         << currentVersion;
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

void ShardDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "shardroute/Dialect/Ops.cpp.inc"
      >();
  addInterfaces<InlinerInterface, BytecodeInterface>();
}

Operation *ShardDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                             Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

} // namespace shardroute
