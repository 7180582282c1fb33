// Keeps from MLIR's server the drafts that would crash it.
#pragma once

namespace shardroute::tool {

/// From now on, `stdin` lacks the messages whose document `screenProgram` refuses. The editor gets
/// that fault as the document's diagnostic, and the server keeps the draft before.
void screenStandardInput();

} // namespace shardroute::tool
