// Calls that steer bufferization, and are gone after it.

include "Description.td"

// These two give their buffer back as it is, while the analysis takes it for a new one.

// It counts as a write, so the analysis copies the tensor if anything reads that later.
def : Marker<"take_over", (ins Out:$tensor)>;
// For a buffer that nothing will write any more.
def : Marker<"share", (ins Out:$tensor)>;

// Reads a function's results in place of its `return`.
def : Marker<"results", (ins)> { let isVariadic = true; }
