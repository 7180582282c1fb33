// Bytecode from a later version of the dialect is refused, not misread. The version is a section of
// one byte, in which 3 stands for 1 and 5 for 2.
// RUN: shard-opt %s --emit-bytecode -o %t
// RUN: %python -c "b = open(r'%t', 'rb').read(); open(r'%t.later', 'wb').write(b.replace(b'\x07\x03\x03', b'\x07\x03\x05', 1))"
// RUN: not shard-opt %t.later 2>&1 | FileCheck %s
// CHECK: the bytecode has version 2 of the shard dialect, but this release reads up to 1

shard.mesh @m [x = 2]
