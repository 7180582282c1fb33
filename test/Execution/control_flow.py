"""Loops, branches and calls for a Program. Each body is a function that builds its ops."""

import numpy as np
from compute import ComputeProgram
from tape import Twin


class ControlFlowProgram(ComputeProgram):
    def _block_argument(self, value):
        name = f"%v{len(self.values)}"
        self.values[name] = np.asarray(value)
        return name

    def _region(self, terminator, body, *arguments):
        """The text of what `body` builds, the twins of its ops, and the name that it returns."""
        first_line, first_twin = len(self.lines), len(self.twins)
        last = body(*arguments)
        text, self.lines[first_line:] = "\n".join(self.lines[first_line:]), []
        text = f"{{\n{text}\n{terminator} {last} : {self.type(last)}\n}}"
        return text, list(self.twins.items())[first_twin:], last

    def loop(self, start, trips, body, inspect=lambda array: None):
        """`body` takes the counter and the carried value. `inspect` sees each trip's values."""
        zero, end, one = (self.scalar(f"arith.constant {n} : index") for n in (0, trips, 1))
        counter, carried = self._block_argument(0), self._block_argument(self.values[start])
        text, twins, last = self._region("scf.yield", body, counter, carried)

        def function(value):
            for trip in range(trips):
                self.values |= {counter: np.asarray(trip), carried: value}
                for name, twin in twins:
                    self.values[name] = twin.value(self.values)
                    inspect(self.values[name])
                value = self.values[last]
            return value

        head = f"scf.for {counter} = {zero} to {end} step {one} iter_args({carried} = {start})"
        return self.apply(f"{head} -> $T {text}", function, start)

    def branch(self, counter, number, then, otherwise):
        """On whether a loop's counter, or 0 for None, equals the number."""
        counters = [counter] if counter else []
        left, right = (self.scalar(f"arith.constant {n} : index") for n in (0, number))
        condition = self.scalar(f"arith.cmpi eq, {counter or left}, {right} : index")
        (first, _, yes), (second, _, no) = (self._region("scf.yield", f) for f in (then, otherwise))
        text = f"scf.if {condition} -> $T {first} else {second}"
        return self.apply(text, lambda a, b, at=0: a if at == number else b, yes, no, *counters)

    def call(self, body, operands, placements):
        """`body` uses only its arguments. `placements` are theirs, and then the result's."""
        formals = [self._block_argument(self.values[name]) for name in operands]
        for formal, operand in zip(formals, operands, strict=True):
            self.twins[formal] = Twin(np.copy, (operand,), None, None)
        text, _, last = self._region("return", body, *formals)
        *declared, result = map(self._declare, [*formals, last], placements, [()] * len(placements))
        callee = f"@callee{len(self.callees)}"
        signature = ", ".join(map(": ".join, zip(formals, declared, strict=True)))
        self.callees.append(f"func.func private {callee}({signature}) -> ({result}) {text}\n")
        types = ", ".join(map(self.type, operands))
        return self.apply(
            f"func.call {callee}({', '.join(operands)}) : ({types}) -> $T", np.copy, last
        )
