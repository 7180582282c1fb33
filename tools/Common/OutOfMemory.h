// What a tool does when LLVM gets no memory.
#pragma once

namespace shardroute::tool {

/// LLVM cannot go on then, and would abort. This has it print a message, remove unfinished files,
/// and exit with status 1.
void exitWhenOutOfMemory(const char *tool);

} // namespace shardroute::tool
