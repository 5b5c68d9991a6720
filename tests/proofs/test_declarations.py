"""A pass that changes what a module declares is never proved, though each function's text still refines."""

import pytest

from assay.fastimpl.config import Config
from assay.fastimpl.passes.manager import Context
from assay.proofs.certify.image import certify_image
from assay.proofs.equiv.validate import validate_passes
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.text.parser import parse_module

TEXT = """space @m size 32 max 4096
extern @unused(i32) -> i32
extern @a(i32) -> i32
extern @b(i32) -> i32
func @f(%n: i32, %k: i32) -> i32 {
entry:
  %last = icmp.eq i32 %n, 0
  br %last, base, more
base:
  %hit = icmp.eq i32 %k, 123456789
  br %hit, rare, out
rare:
  %x = call @a(%k)
  %p = addr @m, 512
  store i32 %x, %p
  ret %x
out:
  ret 7
more:
  %m = sub i32 %n, 1
  %r = call @f(%m, %k)
  %s = add.checked.u i32 %r, %n
  ret %s
}
"""


def drop(module):
    module.functions.pop("unused", None)


def reorder(module):
    module.functions.update([(name, module.functions.pop(name)) for name in ("a", "f")])


def enlarge(module):
    module.spaces["m"].size = 1024


@pytest.mark.parametrize("change", [drop, reorder, enlarge])
def test_neither_validation_nor_certification_proves_it(change, monkeypatch):
    run = Context.run

    def planted(context, each):
        if each.name == "lower":
            change(context.module)
        run(context, each)

    monkeypatch.setattr(Context, "run", planted)
    module = parse_module(TEXT, "m")
    name, report = validate_passes(module, Config(), 8, 5)[-1]
    assert (name, report.verdict) == ("lower", Verdict.UNKNOWN)
    assert certify_image(module, compile_image("jit", module), "f", 1).verdict is not Verdict.PROVED
