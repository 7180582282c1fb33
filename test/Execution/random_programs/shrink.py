"""Makes a failing program small, by editing the choices that made it."""


def shrink(script, fails):
    """`fails` gives the choices that a script really makes if its program fails, or else None."""
    progress = True
    while progress:
        before = script
        for step in reversed(range(1, len(script))):
            script = fails(script[:step] + script[step + 1 :]) or script
        for step in reversed(range(len(script))):
            script = _with_zeros(script, step, 0, len(script[step]), fails)
        progress = _size(script) < _size(before)
    return script


def _size(script):
    return len(script), sum(number != 0 for step in script for number in step)


def _with_zeros(script, step, first, end, fails):
    """Tries the whole range, and then each half."""
    numbers = script[step]
    if not any(numbers[first:end]):
        return script
    zeroed = [0 if first <= place < end else number for place, number in enumerate(numbers)]
    smaller = fails([*script[:step], zeroed, *script[step + 1 :]])
    if smaller and _size(smaller) < _size(script):
        return smaller
    if end - first > 1:
        script = _with_zeros(script, step, (first + end) // 2, end, fails)
        script = _with_zeros(script, step, first, (first + end) // 2, fails)
    return script
