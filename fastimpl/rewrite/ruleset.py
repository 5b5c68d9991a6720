"""Sets of rules, ready to apply: `rules.combine[op][type]` and `rules.at_emit[op][type]`.

Each is a matcher or None, and is loaded when it is first asked for. The type is the result's for a
cast, and otherwise the operation's own. Only the shipped set folds constants.

`python -m assay.fastimpl.rewrite.ruleset OP TYPE` prints a shipped matcher.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType
from typing import Any, Generic, TypeVar

from assay.fastimpl.rewrite.matcher.cache import cached, write_bundle
from assay.fastimpl.rewrite.matcher.runtime import Matcher
from assay.fastimpl.rewrite.model import POINTER, Rule, may_appear
from assay.spec.ir.types import NUMBER_NAMED, NUMBERS, Type
from assay.spec.ops.opcode import Op
from assay.spec.ops.table import OPS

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
    from assay.fastimpl.rewrite.matcher.tree import key_of, write_matcher

    keys = {key_of(anchor.form) for rule in rules for each in rule.instances for anchor in each.anchors}

    def code_for(op: Op, type: Type) -> CodeType | None:
        return _compile(write_matcher(rules, op, type, fold=False), op, type) if (op, type) in keys else None

    return RuleSet(code_for)


def shipped_source(op: Op, type: Type) -> str:
    from assay.fastimpl.rewrite.library import shipped_rules_at
    from assay.fastimpl.rewrite.matcher.tree import write_matcher

    return write_matcher(shipped_rules_at(op), op, type, fold=True)


def _shipped_code(op: Op, type: Type) -> CodeType | None:
    if not may_appear(op) or (type not in NUMBERS and type is not POINTER):
        return None
    return cached(f"{op} {type}", lambda: _compile(shipped_source(op, type), op, type))


def bundle_matchers() -> None:
    """For a wheel, so that a first run need not make any."""
    keys = [(op, type) for op in set(OPS.values()) if may_appear(op) for type in (*NUMBERS, POINTER)]
    write_bundle({f"{op} {type}": _compile(shipped_source(op, type), op, type) for op, type in keys})


SHIPPED = RuleSet(_shipped_code)

if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in OPS or sys.argv[2] not in NUMBER_NAMED:
        sys.exit("name an operation and a type, such as: add i32")
    print(shipped_source(OPS[sys.argv[1]], NUMBER_NAMED[sys.argv[2]]))
