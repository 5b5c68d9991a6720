"""Metadata nodes, in a form that is the same in every module that has them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from hashlib import sha256

from assay.bridges.llvm.read.syntax import AccessTag

_STRING_OR_NODE = re.compile(r'"[^"]*"|(!\d+)')
_ACCESS_TAG = re.compile(r"!\{(!\d+), !\d+, i\d+ (\d+)(?:, i\d+ 0)?\}")
_TYPE_DESCRIPTOR = re.compile(r'!\{!"[^"]*"((?:, !\d+(?:, i\d+ \d+)?)*)\}')
_FIELD = re.compile(r"(!\d+)(?:, i\d+ (\d+))?")


class Metadata:
    """Of one module, given the text of each node."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._digests: dict[str, str] = {}

    def _digest(self, node: str) -> str:
        """A node that is `distinct` or part of a cycle has only its identity."""
        if node not in self._digests:
            self._digests[node] = f"distinct {id(self)} {node}"
            if not self._texts[node].startswith("distinct"):
                self._digests[node] = f"#{sha256(self.text(node).encode()).hexdigest()}"
        return self._digests[node]

    def text(self, node: str) -> str:
        """With a digest for each node that it names."""
        if (text := self._texts.get(node, node)).startswith("distinct"):
            return self._digest(node)
        return _STRING_OR_NODE.sub(lambda match: self._digest(match[1]) if match[1] else match[0], text)

    def operands(self, node: str) -> str:
        """The text of each node that it names, such as the properties of a loop."""
        return ", ".join(self._texts[x] for x in _STRING_OR_NODE.findall(self._texts.get(node, "")) if x)

    def access_tag(self, node: str) -> AccessTag | None:
        """Of `!tbaa`, unless it has another form than the usual one, or says that the memory is constant."""
        if not (tag := _ACCESS_TAG.fullmatch(self._texts.get(node, ""))):
            return None
        type, offset, path = tag[1], int(tag[2]), []
        while descriptor := _TYPE_DESCRIPTOR.fullmatch(self._texts[type]):  # LLVM has refused any cycle
            path.append((self._digest(type), offset))
            fields = [(name, int(start or 0)) for name, start in _FIELD.findall(descriptor[1])]
            if not (before := [each for each in fields if each[1] <= offset]):
                return None if fields or offset else AccessTag(tuple(path))
            type, offset = before[-1][0], offset - before[-1][1]
        return None
