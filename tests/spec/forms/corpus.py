"""Valid texts that together use the whole grammar, and what must hold of any valid text."""

import json
from functools import cache

import pytest

from assay.spec.conformance import suite
from assay.spec.errors import InvalidInput
from assay.spec.json_form.reader import parse_json
from assay.spec.json_form.writer import print_json_form, to_json
from assay.spec.text.formatter import format_source
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from tests.support import EXAMPLES

LOWERED = """\
stage lowered

space @heap size 64 tagged

func @pick((%p, %start, %end): ptr<@heap, bounds>, in %q: ptr) -> ptr<@heap, bounds>, i64 {
entry:
  %inside = icmp.ult i64 %start, %end to flow
  check bounds %inside
  %byte = zload i8 %p to i64
  %half = sload.unchecked i16 %q to i64
  %apart = ptrdiff %q, %q
  %valid = gettag ptr<@heap, cap> %p
  settag ptr<@heap, cap> %p, %valid
  %less = fcmp.olt f32 1.0, nan to flow
  %least = select i64 %less, %byte, %half
  %a, %b, %c, %n = call.indirect @pick(ptr<@heap, bounds> (%p, 0, %end), ptr null) -> ptr<@heap, bounds>, i64
  br %inside, done, done
done:
  ret %a, %b, %c, %least
}
"""


@cache
def corpus():
    """By name."""
    texts = {path.name: path.read_text() for path in sorted(EXAMPLES.glob("*.air"))}
    written = (case for case in suite.cases() if not (case.generated or case.rejections))
    return {"lowered": LOWERED, **texts, **{case.name: case.text for case in written}}


def refusal(text, parse=parse_module):
    with pytest.raises(InvalidInput) as caught:
        parse(text, "input")
    return caught.value.diagnostics


def check_round_trips(module):
    """Each form is a fixed point, and holds all that the other does."""
    text, document = print_module(module), to_json(module)
    from_text, from_document = parse_module(text), parse_json(print_json_form(module))
    assert print_module(from_text) == text
    assert to_json(from_text) == document
    assert print_module(from_document) == text
    assert json.loads(print_json_form(from_document)) == document
    assert format_source(text) == text


def check_formatting(text, module):
    formatted = format_source(text)
    assert format_source(formatted) == formatted
    assert to_json(parse_module(formatted)) == to_json(module)
