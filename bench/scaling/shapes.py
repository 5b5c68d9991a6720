"""Modules of a given size in five shapes. All their work reaches the result, so no pass can skip it."""

from collections.abc import Callable, Iterator

_OPENING = "space @ram size 4096 max 65536"
_MIXERS = ("xor", "add", "mul", "sub", "rotl", "add.checked.s", "or", "umin")


def _work(name: str, first: str, second: str, index: int) -> Iterator[str]:
    """Five instructions that end in `name`: a checked access and some arithmetic."""
    yield f"  {name}.low = lshr i64 {first}, {index % 13 + 40}"
    yield f"  {name}.at = addr @ram, {name}.low"
    if index % 3:
        yield f"  {name}.got = load i64 {name}.at"
        yield f"  {name}.mix = add i64 {name}.got, {2 * index + 3}"
    else:
        yield f"  store i64 {second}, {name}.at"
        yield f"  {name}.mix = mul i64 {first}, {2 * index + 3}"
    yield f"  {name} = {_MIXERS[index % len(_MIXERS)]} i64 {name}.mix, {second}"


def _function(body: list[str], name: str = "main") -> list[str]:
    return [f"func @{name}(%v0: i64, %y: i64) -> i64 {{", "entry:", *body, "}"]


def long_block(size: int) -> list[str]:
    count = size // 5
    body = [line for i in range(count) for line in _work(f"%v{i + 1}", f"%v{i}", f"%v{max(i - 7, 0)}", i)]
    return _function([*body, f"  ret %v{count}"])


def many_blocks(size: int) -> list[str]:
    count = size // 9
    body = []
    for i in range(count):
        body += (f"  %c{i} = icmp.ult i64 %v{i}, %y", f"  br %c{i}, then{i}, join{i}", f"then{i}:")
        body += (*_work(f"%t{i}", f"%v{i}", "%y", i), f"  br join{i}", f"join{i}:")
        body.append(f"  %v{i + 1} = phi i64 [%v{i}, {f'join{i - 1}' if i else 'entry'}], [%t{i}, then{i}]")
    return _function([*body, f"  ret %v{count}"])


def nested_loops(size: int) -> list[str]:
    """Each loop counts, tests at the top, and carries a value through all those inside it."""
    depth = size // 12
    body = ["  br head1"]
    for i in range(1, depth + 1):
        outside, inner = f"body{i - 1}" if i > 1 else "entry", f"%s{i + 1}" if i < depth else f"%v{i}"
        body += (f"head{i}:", f"  %i{i} = phi i64 [0, {outside}], [%next{i}, latch{i}]")
        body.append(f"  %s{i} = phi i64 [%v{i - 1}, {outside}], [{inner}, latch{i}]")
        body += (f"  %c{i} = icmp.slt i64 %i{i}, %y", f"  br %c{i}, body{i}, latch{i - 1}", f"body{i}:")
        body += (
            *_work(f"%v{i}", f"%s{i}", f"%i{i}", i),
            f"  br {f'head{i + 1}' if i < depth else f'latch{i}'}",
        )
    for i in range(depth, 0, -1):
        body += (f"latch{i}:", f"  %next{i} = add.checked.s i64 %i{i}, 1", f"  br head{i}")
    return _function([*body, "latch0:", "  ret %s1"])


def wide_switch(size: int) -> list[str]:
    count = size // 6
    cases = ", ".join(f"{i + i // 50 * 40}: case{i}" for i in range(count))
    body = [f"  switch i64 %y, join [{cases}]"]
    for i in range(count):
        body += (f"case{i}:", *_work(f"%t{i}", "%v0", "%y", i), "  br join")
    inputs = ", ".join(f"[%t{i}, case{i}]" for i in range(count))
    return _function([*body, "join:", f"  %r = phi i64 [%v0, entry], {inputs}", "  ret %r"])


def many_functions(size: int) -> list[str]:
    """Each calls the one before."""
    lines = []
    for i in range(size // 7):
        last = f"  %r = call @f{i - 1}(%t, %v0)" if i else "  %r = add i64 %t, 1"
        lines += _function([*_work("%t", "%v0", "%y", i), last, "  ret %r"], f"f{i}")
    return lines


SHAPES: dict[str, Callable[[int], list[str]]] = {
    each.__name__.replace("_", "-"): each
    for each in (long_block, many_blocks, nested_loops, wide_switch, many_functions)
}


def text_of(shape: str, size: int) -> str:
    return "\n".join((_OPENING, *SHAPES[shape](size), ""))
