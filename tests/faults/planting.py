"""Putting a mistake into the running compilers, and taking it out again. No file is changed.

A piece of source is replaced in memory. In Python, the one function around it gets new code, so every
table and importer that holds the function follows. In a file of rules, the matchers that the change
reaches are compiled afresh. Processes that are forked meanwhile inherit the mistake.

Nothing made under a mistake may outlive it: the caches of generated code are emptied on the way in
and out, and no matcher is written to disk.
"""

import ast
import gc
import inspect
import sys
from contextlib import contextmanager
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import CodeType
from unittest.mock import patch

from assay.fastimpl.passes import combine
from assay.fastimpl.rewrite import library, ruleset
from assay.fastimpl.rewrite.matcher import cache as matcher_cache
from assay.fastimpl.rewrite.matcher.tree import key_of
from assay.fastimpl.x86.encode import Form
from assay.spec.cache import DiskCache

_REMEMBER_CODE = ("assay.fastimpl.analysis", "assay.fastimpl.x86", "assay.fastimpl.trace")


class Stale(Exception):
    """The source has changed, and the replacement no longer applies."""


def _replaced(path, old, new):
    """The new text, and the line where the change begins."""
    text = Path(path).read_text(encoding="utf-8")
    if text.count(old) != 1:
        raise Stale(f"{path} has {text.count(old)} copies, not one, of: {old}")
    return text.replace(old, new), text.count("\n", 0, text.index(old)) + 1


@cache
def encoder_forms():
    """Each remembers what it has encoded. Call this before `gc.freeze`, which would hide them."""
    return [each for each in gc.get_referrers(Form) if isinstance(each, Form)]


def _forget_generated_code():
    for form in encoder_forms():
        form.clear()
    for name, module in list(sys.modules.items()):
        for each in list(vars(module).values()) if name.startswith(_REMEMBER_CODE) else ():
            if hasattr(each, "cache_clear") and each.__module__ == name:
                each.cache_clear()


def _function_at(tree, line):
    """The names that lead from the module to the outermost function around a line."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.lineno <= line <= node.end_lineno:
            return [node.name, *(_function_at(node, line) if isinstance(node, ast.ClassDef) else ())]
    raise Stale(f"line {line} is in no function")


def _code_named(code, name):
    return next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)


def _plain_function(holder):
    """From under a property or a decorator."""
    for name in ("fget", "func", "__func__"):
        holder = getattr(holder, name, holder)
    return inspect.unwrap(holder)


@contextmanager
def _in_python(file, old, new):
    module = import_module("assay." + file.removeprefix("assay/").removesuffix(".py").replace("/", "."))
    text, line = _replaced(module.__file__, old, new)
    tree = ast.parse(text)
    names = _function_at(tree, line)
    function = _plain_function(reduce(lambda owner, name: vars(owner)[name], names, module))
    original = function.__code__
    function.__code__ = reduce(_code_named, names, compile(tree, module.__file__, "exec", dont_inherit=True))
    try:
        _forget_generated_code()
        yield
    finally:
        function.__code__ = original
        _forget_generated_code()


def _forget_rules():
    library.shipped_rules.cache_clear()
    library.shipped_rule_makers.cache_clear()


@contextmanager
def _shipping(files):
    try:
        with patch.object(library, "_shipped", lambda: files):
            _forget_rules()
            yield
    finally:
        _forget_rules()


@contextmanager
def _in_rules(file, old, new):
    path, files = matcher_cache.RULES / Path(file).name, list(library._shipped())
    at = library.shipped_files().index(path)
    right, wrong = files[at], library._File(_replaced(path, old, new)[0], str(path), library._prelude())
    sources = [{rule.source: rule for rule in each.rules()} for each in (right, wrong)]
    changed = [
        rule for one, other in (sources, sources[::-1]) for key, rule in one.items() if key not in other
    ]
    if not changed:
        raise Stale(f"no rule of {path} has: {old}")
    reached = {key_of(anchor.form) for rule in changed for each in rule.instances for anchor in each.anchors}

    def code_for(op, type):
        if (op, type) in reached:
            return ruleset._compile(ruleset.shipped_source(op, type), op, type)
        return ruleset._shipped_code(op, type)

    files[at] = wrong
    with _shipping(files), patch.dict(vars(ruleset.SHIPPED), vars(ruleset.RuleSet(code_for))):
        yield


@contextmanager
def replacing(file, old, new):
    """`file` is a path from the repository's root. `old` must occur once, within a function or a rule."""
    plant = _in_rules if file.endswith(".rules") else _in_python
    with patch.object(DiskCache, "put", lambda *_: None), plant(file, old, new):
        yield


@contextmanager
def adding_rule(rule):
    """To the generator it is one more of the shipped rules, and gets no more attention than they do.

    It runs in the first pass, since the shipped rules would rewrite most such patterns before it saw them.
    """
    files, listed = library._shipped(), library._File(rule.source, rule.location.file, library._prelude())
    old = "own = tuple(context.config.rules)\n    return bool(own)"
    with (
        patch.object(combine, "_planted", rule, create=True),
        replacing("fastimpl/passes/combine.py", old, old.replace("rules)", "rules) + (_planted,)")),
        patch.object(library, "shipped_rules_at", lambda op: [x for each in files for x in each.rules(op)]),
        _shipping([*files, listed]),
    ):
        yield
