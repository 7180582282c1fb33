// The programs that the API's tests use.
#pragma once

#include "Support/StatusMatchers.h"
#include "shardroute/Compile.h"
#include "shardroute/Runtime/World/Rank.h"

#include <array>

namespace shardroute {

inline Program gatherProgram(const std::string &indexMarks = "",
                             const std::string &tableMarks = "") {
  return valueOf(Program::parse(R"(
      shard.mesh @m [x = ?]
      func.func @main(
          %table: tensor<?xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>)" +
                                    tableMarks + R"(},
          %index: tensor<?xi64> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = ?)]>)" +
                                    indexMarks + R"(})
          -> tensor<?xf32> {
        %rows = shard.getitem %table[%index] : tensor<?xf32>, tensor<?xi64> -> tensor<?xf32>
        return %rows : tensor<?xf32>
      })",
                                "gather.mlir"));
}

inline Program addProgram(const std::string &tableMarks, const std::string &indexMarks = "") {
  return valueOf(Program::parse(R"(
      shard.mesh @m [x = ?]
      #rows = #shard.sharding<@m, [shard(0)]>
      func.func @main(%table: tensor<?xf32> {shard.sharding = #rows)" +
                                tableMarks + R"(},
                      %index: tensor<?xi64> {shard.sharding = #rows)" +
                                indexMarks + R"(},
                      %addends: tensor<?xf32> {shard.sharding = #rows}) -> tensor<?xf32> {
        %sums = shard.index_add %table[%index], %addends dim 0
            : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
        return %sums : tensor<?xf32>
      })"));
}

/// On 2 x 2 ranks, gathers along one axis, and reshards both the rows and the table.
inline Program gridProgram() {
  return valueOf(Program::parse(R"(
      shard.mesh @m [x = 2, y = 2]
      func.func @main(
          %table: tensor<?x3xi32> {shard.sharding = #shard.sharding<@m, [shard(0), shard(1)]>},
          %index: tensor<?xi32> {shard.sharding = #shard.sharding<@m, [zigzag(0), root(1)]>})
          -> (tensor<?x3xi32> {shard.sharding = #shard.sharding<@m, [root(1), zigzag(0)]>},
              tensor<?x3xi32> {shard.sharding = #shard.sharding<@m, [shard(1), shard(0)]>}) {
        %rows = shard.getitem %table[%index] : tensor<?x3xi32>, tensor<?xi32> -> tensor<?x3xi32>
        return %rows, %table : tensor<?x3xi32>, tensor<?x3xi32>
      })",
                                "grid.mlir"));
}

inline bool sharesMemory(const World &world) {
  runtime::Communicator &communicator = world.impl()->communicator();
  return communicator.sharing() != runtime::Sharing::None || communicator.peerMemory().ok();
}

/// Those that apply to an index that is not invariant.
inline std::vector<std::string> strategiesFor(const World &world) {
  std::vector<std::string> names = {"bucketed", "padded", "all_gather"};
  if (sharesMemory(world))
    names.emplace_back("direct");
  return names;
}

inline Result<Executable> compileGather(World &world, const std::string &indexMarks, int64_t rows,
                                        int64_t asked, const CompileOptions &options = {}) {
  std::array shapes = {ArgumentShape::whole({rows}), ArgumentShape::whole({asked})};
  return compile(world, gatherProgram(indexMarks), shapes, options);
}

} // namespace shardroute
