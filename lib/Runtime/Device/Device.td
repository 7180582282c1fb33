// What every device does by itself.

#ifndef SHARDROUTE_DEVICE_DEVICE_TD
#define SHARDROUTE_DEVICE_DEVICE_TD

include "Description.td"

// Copies `runs` runs of `runBytes` each. A pitch is the distance between the starts of two runs.
def CopyParams : Params<(ins Word:$runs, Word:$runBytes, Word:$toPitch, Word:$fromPitch)> {
  let members = "static CopyParams contiguous(int64_t bytes) { return {1, bytes, bytes, bytes}; }";
}
// Does nothing if the two buffers are the same.
def : Call<"copy", CopyParams, (ins In:$from, Out:$to)>;
// Waits until the copy is done, so it is only for the function that prepares.
def : Call<"upload", CopyParams, (ins In:$host, Out:$to)>;

// Sets `count` elements of `elementBytes` each to the low bytes of `bits`.
def FillParams : Params<(ins Word:$count, Word:$elementBytes, Word:$bits)>;
def : Call<"fill", FillParams, (ins Out:$to)>;

// Loads the kernels that the compiler has generated. It waits too.
def LoadParams : Params<(ins Word:$kernels)>;
def : Call<"load", LoadParams, (ins Argument<"const char *const *">:$ptx)>;

// Starts one of those, on a grid of one dimension and at least one block.
def LaunchParams : Params<(ins Word:$kernel, Word:$blocks, Word:$blockThreads, Word:$arguments)>;
def : Call<"launch", LaunchParams, (ins Reads<"int64_t">:$arguments)>;

#endif
