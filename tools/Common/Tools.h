// The tools as functions, so that a wheel can keep them in its one library that has MLIR.
#pragma once

namespace shardroute::tool {

int lspServerMain(int argc, char **argv);
int optMain(int argc, char **argv);
int runMain(int argc, char **argv);

} // namespace shardroute::tool
