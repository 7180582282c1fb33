// Bytecode from a later version of the dialect is refused, not misread. The version is a section of
// one byte, in which 5 stands for 2 and 7 for 3.
// RUN: shard-opt %s --emit-bytecode -o %t
// RUN: %python -c "b = open(r'%t', 'rb').read(); open(r'%t.later', 'wb').write(b.replace(b'\x07\x03\x05', b'\x07\x03\x07', 1))"
// RUN: not shard-opt %t.later 2>&1 | FileCheck %s
// RUN: not shard-run %t.later 2>&1 | FileCheck %s
// CHECK: the bytecode has version 3 of the shard dialect, but this release reads up to 2

shard.mesh @m [x = 2]
