import os

import lit.formats

config.name = "ShardRoute"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Frozen", "Inputs", "Runtime"]
config.test_source_root = f"{config.project_source}/test"
config.test_exec_root = f"{config.project_build}/test/lit"

tools = [f"{config.project_build}/bin", config.llvm_tools, os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(tools)
config.substitutions += [
    ("%project", config.project_source),
    ("%build", config.project_build),
    ("%python", config.python),
    ("%cc", config.c_compiler),
    ("%cxx", config.cxx_compiler),
    ("%mpirun", config.mpirun),
]
if config.has_cuda:
    config.available_features.add("cuda")
if config.mpirun:
    config.available_features.add("mpi")
