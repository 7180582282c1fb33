// How kernels and the runtime's calls are described. From the .td files in the folders below,
// scripts/runtime_calls.py writes the parameter structs, each device's declarations of the kernels,
// the C functions with their table of symbols, and the compiler's typed forms of `shard.call`.

#ifndef SHARDROUTE_DESCRIPTION_TD
#define SHARDROUTE_DESCRIPTION_TD

def ins;

// A field of a parameter struct. Generated code stores such a struct as an array of 64-bit words,
// so a field is one word or another such struct.
class Field<string type, string initial = ""> {
  string cType = type;
  string initializer = initial;
}

def Word : Field<"int64_t">;
def Elements : Field<"ElementType">;
def Combiner : Field<"Reduction">;
// What the log of an exchange calls the bytes that it carries. No kernel reads it.
def LoggedElements : Field<"ElementType", "ElementType::I8">;

class Params<dag words> : Field<NAME> {
  dag fields = words;
  // C++ that goes into the struct before its fields.
  code members = "";
}

// An argument after the parameters. Each one of a call is a buffer.
class Argument<string type> {
  string cType = type;
  bit isWritten = false;
}

class Reads<string element> : Argument<"const " # element # " *">;
class Writes<string element> : Argument<element # " *"> { let isWritten = true; }

def In : Reads<"void">;
def Out : Writes<"void">;
def InBytes : Reads<"std::byte">;
def OutBytes : Writes<"std::byte">;
// Ascending numbers in host memory, of which each two neighbours enclose one part.
def Bounds : Argument<"std::span<const int64_t>">;
// The device's record of its first fault.
def StatusWord : Writes<"Fault">;
// A table that takes the totals of a sum, perhaps through an optimizer.
def Target : Argument<"SumTarget"> { let isWritten = true; }

class Function<string spelling, Params given, dag rest> {
  string name = spelling;
  Params params = given;
  dag arguments = rest;
}

// What a rank does on its own memory, on any device. Its family is the folder of its .td file,
// which also has `name(params, arguments...)` for the CPU, and the same after a stream for CUDA.
class Kernel<string name, Params params, dag arguments> : Function<name, params, arguments> {
  string result = "void";
  bit runsOnCpu = true;
  bit runsOnCuda = true;
}

class GpuKernel<string name, Params params, dag arguments> : Kernel<name, params, arguments> {
  let runsOnCpu = false;
}

// What generated code calls, as `shardroute_rt_<name>(context, &params, buffers...)`. Tables of
// bounds follow the parameters in memory. Plan/Calls/ defines these.
class Call<string name, Params params, dag buffers> : Function<name, params, buffers>;

// A kernel that generated code calls as it is, so that its call needs no definition.
class KernelCall<string name, Params params, dag buffers> : Kernel<name, params, buffers>;

// A call that only the compiler sees, and removes again.
class Marker<string name, dag buffers> : Function<name, ?, buffers> {
  bit isVariadic = false;
}

#endif
