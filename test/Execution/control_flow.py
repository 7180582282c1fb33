"""Loops, branches and calls for a Program. Each body is a function that builds its ops."""

from types import SimpleNamespace

import numpy as np
from compute import ComputeProgram
from tape import Twin, gradients_of, is_float


class ControlFlowProgram(ComputeProgram):
    def _block_argument(self, value):
        name = f"%v{len(self.values)}"
        self.values[name] = np.asarray(value)
        return name

    def _region(self, terminator, body, *arguments, more=()):
        """The text of what `body` builds, the twins of its ops, and the name that it returns."""
        first_line, first_twin = len(self.lines), len(self.twins)
        last = body(*arguments)
        text, self.lines[first_line:] = "\n".join(self.lines[first_line:]), []
        text = f"{{\n{text}\n{terminator} {self.listed(last, *more)}\n}}"
        return text, list(self.twins.items())[first_twin:], last

    def loop(self, start, trips, body, inspect=lambda array: None, older=None):
        """`body` takes the counter and the carried value. `inspect` sees each trip's values.

        With a start for `older`, the value of the trip before is carried too, and `body` gets it.
        """
        zero, end, one = (self.scalar(f"arith.constant {n} : index") for n in (0, trips, 1))
        starts = [start, older] if older else [start]
        counter, *carried = map(self._block_argument, [0, *map(self.values.get, starts)])
        text, twins, last = self._region("scf.yield", body, counter, *carried, more=carried[:-1])

        inner = {counter, *carried, *dict(twins)}
        used = [*(each for _, twin in twins for each in twin.operands), last]
        captured = [each for each in dict.fromkeys(used) if each not in inner]

        def run(values):
            """All values of each trip, and the result."""
            values, outside, history = values[: len(starts)], values[len(starts) :], []
            for trip in range(trips):
                known = dict(
                    zip(
                        [counter, *carried, *captured],
                        [np.asarray(trip), *values, *outside],
                        strict=True,
                    )
                )
                for name, twin in twins:
                    known[name] = twin.value(known)
                history.append(known)
                values = known[last], *values[:-1]
            return history, values[0]

        def function(*values):
            history, result = run(values)
            for known in history:
                for name, _ in twins:
                    inspect(known[name])
            return result

        def pullback(cotangent, *values):
            found = [cotangent, *(np.zeros(each.shape) for each in values[1:])]
            for known in reversed(run(values)[0]):
                given = zip([last, *carried[:-1], *captured], found, strict=True)
                tape = SimpleNamespace(values=known, twins=dict(twins))
                sums = gradients_of(tape, [pair for pair in given if is_float(known[pair[0]])])
                found = [sums.get(each) for each in (*carried, *captured)]
            return found

        head = f"scf.for {counter} = {zero} to {end} step {one}"
        pairs = ", ".join(map(" = ".join, zip(carried, starts, strict=True)))
        name = self.apply(
            f"{head} iter_args({pairs}) -> ($T{', $T' * bool(older)}) {text}",
            function,
            *starts,
            *captured,
            pullback=pullback,
        )
        if older:
            self.lines[-1] = self.lines[-1].replace(name, f"{name}, {name}_older", 1)
        return name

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
