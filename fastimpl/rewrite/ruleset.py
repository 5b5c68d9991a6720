"""Sets of rules, ready to apply: `rules.combine[op][type]` and `rules.at_emit[op][type]`.

Each is a matcher or None, and is loaded when it is first asked for. The type is the result's for a
cast, and otherwise the operation's own. Only the shipped set folds constants.

`python -m assay.fastimpl.rewrite.ruleset OP TYPE` prints a shipped matcher.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType
from typing import Any, Generic, TypeVar

from assay.fastimpl.rewrite.matcher.cache import Compiled, cached
from assay.fastimpl.rewrite.matcher.runtime import Matcher
from assay.fastimpl.rewrite.model import POINTER, Rule
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Op

Key = TypeVar("Key")
Entry = TypeVar("Entry")


class _Lazy(dict[Key, Entry], Generic[Key, Entry]):
    def __init__(self, make: Callable[[Key], Entry]) -> None:
        self._make = make

    def __missing__(self, key: Key) -> Entry:
        entry = self[key] = self._make(key)
        return entry


class RuleSet:
    def __init__(self, code_for: Callable[[Op, Type], CodeType | None]) -> None:
        @cache
        def module(op: Op, type: Type) -> dict[str, Any]:
            scope: dict[str, Any] = {}
            code = code_for(op, type)
            if code is not None:
                exec(code, scope)
            return scope

        def entries(name: str) -> dict[Op, dict[Type, Matcher | None]]:
            def entry(op: Op, type: Type) -> Matcher | None:
                return module(op, POINTER if type.is_pointer and not type.is_fat else type).get(name)

            return _Lazy(lambda op: _Lazy(lambda type: entry(op, type)))

        self.combine = entries("combine")
        self.at_emit = entries("at_emit")


def _compile(source: str, op: Op, type: Type) -> CodeType:
    return compile(source, f"<rules for {op} {type}>", "exec", dont_inherit=True)


@lru_cache(maxsize=8)
def compile_rules(rules: tuple[Rule, ...]) -> RuleSet:
    from assay.fastimpl.rewrite.matcher.tree import write_matchers

    sources = write_matchers(rules, fold=False)
    return RuleSet(lambda op, type: _compile(sources[op, type], op, type) if (op, type) in sources else None)


def shipped_sources() -> dict[tuple[Op, Type], str]:
    from assay.fastimpl.rewrite.library import shipped_rules
    from assay.fastimpl.rewrite.matcher.tree import write_matchers

    return write_matchers(shipped_rules(), fold=True)


def _build() -> Compiled:
    sources = shipped_sources().items()
    return {(op.name, type.name): marshal.dumps(_compile(source, op, type)) for (op, type), source in sources}


@cache
def _shipped() -> Compiled:
    return cached(_build)


def _shipped_code(op: Op, type: Type) -> CodeType | None:
    code = _shipped().get((op.name, type.name))
    return None if code is None else marshal.loads(code)


SHIPPED = RuleSet(_shipped_code)

if __name__ == "__main__":
    _named = {(op.name, type.name): source for (op, type), source in shipped_sources().items()}
    print(_named.get(tuple(sys.argv[1:])) or sys.exit("name an operation and a type that have rules: add i32"))
