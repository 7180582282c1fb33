#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Plan/Program.h"

namespace shardroute::runtime {
namespace {

TEST(Compile, RanksOfAProcessWithEqualShapesShareTheirCode) {
  std::array<const Code *, 5> codes{};
  onWorlds(5, [&](World &world) {
    codes[world.rank()] = valueOf(compileGather(world, "", 14, 10)).impl().code.get();
  });
  EXPECT_THAT(codes, testing::Contains(codes[0]).Times(4));
  EXPECT_NE(codes[4], codes[0]);
}

} // namespace
} // namespace shardroute::runtime
