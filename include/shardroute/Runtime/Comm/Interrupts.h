// Lets a host such as Python end a long wait, as for Ctrl-C.
#pragma once

#include "shardroute/Status.h"

namespace shardroute::runtime {

/// For the whole process. `check` runs on the thread that waits, and its failure aborts the world.
void setInterruptCheck(Status (*check)());

/// For each round of a wait that has begun to sleep. A thread asks the host 20 times a second.
Status checkInterrupts();

} // namespace shardroute::runtime
