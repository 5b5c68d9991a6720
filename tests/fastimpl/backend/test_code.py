"""What the emitted code looks like. That it is right is tested elsewhere."""

import re
from dataclasses import replace

import pytest

from assay.fastimpl.compiler import compile_module
from assay.fastimpl.config import Config
from assay.fastimpl.x86.listing import listing
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.spec.abi.image import Options
from assay.spec.ir.graph import DebugRecord
from assay.spec.ir.location import Location
from tests.fastimpl.backend.compiling import BASELINE, PLAIN, assembly, decoded, image_of, linear, spelled
from tests.support import EXAMPLES, command

EVERY_FEATURE = Config(passes=())


def function(head, *lines, before=""):
    return "\n".join((before, f"func @f{head} {{", "entry:", *lines, "}"))


def mnemonics(lines):
    return [line.split()[0] for line in lines]


def loop_of(text, config=PLAIN):
    """The shortest stretch that ends in a jump back to its start."""
    code = decoded(text, config)
    spans = [(each.near_branch_target, each.ip) for each in code if each.is_jcc_short_or_near]
    start, end = min(
        ((start, end) for start, end in spans if start < end), key=lambda span: span[1] - span[0]
    )
    return spelled(each for each in code if start <= each.ip <= end)


def test_an_unused_instruction_emits_no_bytes():
    unused = ("%a = mul i64 %x, %x", "%b = udiv.unchecked i64 %a, %x", "%c = sitofp i64 %b to f64")
    text = function("(%x: i64) -> i64", *unused, "ret %x")
    assert assembly(text) == ["ret"]
    assert image_of(text).code == image_of(function("(%x: i64) -> i64", "ret %x")).code
    assert "mul" not in linear(text)


def test_an_unused_checked_instruction_leaves_only_its_check():
    load = function("(%x: i64)", "%p = addr @m, %x", "%v = load i32 %p", "ret", before="space @m size 100")
    assert assembly(load)[0] == "cmp rax, 0x60"
    assert mnemonics(assembly(load)) == ["cmp", "ja", "ret"]
    assert mnemonics(assembly(function("(%x: i32, %y: i32)", "%q = udiv i32 %x, %y", "ret"))) == [
        "test",
        "je",
        "ret",
    ]


def test_a_constant_is_made_again_and_not_spilled():
    lines = ("%x = call @e()", "%a = xor i64 %x, 0x123456789a", "call @g(%a)", "%y = call @e()")
    text = function(
        "() -> i64",
        *lines,
        "%b = xor i64 %y, 0x123456789a",
        "ret %b",
        before="extern @e() -> i64\nextern @g(i64)",
    )
    code = assembly(text)
    assert sum("0x123456789a" in line for line in code) == 2
    assert not any("[rsp" in line for line in code)


def test_a_comparison_used_only_for_flow_needs_no_setcc():
    steer = (
        "%c = icmp.slt i32 %x, %y",
        "%m = select i32 %c, %x, 7",
        "br %c, yes, no",
        "yes:",
        "ret %m, 1",
        "no:",
    )
    flow = mnemonics(assembly(function("(%x: i32, %y: i32) -> i32, i1", *steer, "ret %y, 0")))
    assert not any(each.startswith("set") for each in flow)
    assert any(each.startswith("cmov") for each in flow)
    assert "setl" in mnemonics(assembly(function("(%x: i32, %y: i32) -> i32, i1", *steer, "ret %y, %c")))


@pytest.mark.parametrize("predicate", ["oeq", "une", "olt", "uge"])
def test_nor_does_one_of_floats(predicate):
    lines = (f"%c = fcmp.{predicate} f64 %x, %y", "br %c, yes, no", "yes:", "ret 1", "no:", "ret 2")
    assert not any(line.startswith("set") for line in assembly(function("(%x: f64, %y: f64) -> i32", *lines)))


def test_selects_share_one_comparison():
    lines = ("%c = icmp.ult i64 %x, %y", "%low = select i64 %c, %a, %b", "%high = select i64 %c, %b, %a")
    code = mnemonics(
        assembly(function("(%x: i64, %y: i64, %a: i64, %b: i64) -> i64, i64", *lines, "ret %low, %high"))
    )
    assert code.count("cmp") == 1 and sum(each.startswith("cmov") for each in code) == 2


def test_arithmetic_folds_into_an_address_and_a_load_into_its_user():
    lines = ("%s = shl i64 %i, 3", "%q = offset %p, %s", "%r = offset %q, 24", "%v = load i64 %r")
    text = function("(%t: i64, %p: ptr, %i: i64) -> i64", *lines, "%u = add i64 %t, %v", "ret %u")
    assert assembly(text) == ["add rax, [rcx+rdx*8+0x18]", "ret"]


def test_a_load_is_not_fused_across_a_store():
    lines = ("%v = load i64 %p", "store i64 0, %q", "%u = add i64 %t, %v", "ret %u")
    assert mnemonics(assembly(function("(%t: i64, %p: ptr, %q: ptr) -> i64", *lines))) == [
        "mov",
        "mov",
        "add",
        "ret",
    ]


def test_an_update_is_made_in_memory():
    lines = ("%v = load i32 %p", "%w = add i32 %v, 5", "store i32 %w, %p", "ret")
    assert assembly(function("(%p: ptr)", *lines)) == ["add dword ptr [rax], 5", "ret"]


def test_lea_adds_three_things():
    lines = ("%s = shl i32 %y, 2", "%a = add i32 %x, %s", "%b = add i32 %a, 9", "ret %b")
    assert assembly(function("(%x: i32, %y: i32) -> i32", *lines)) == ["lea eax, [rax+rcx*4+9]", "ret"]


@pytest.mark.parametrize(("flags", "jumps"), [("s", ["jo"]), ("u", ["jb"]), ("su", ["jb", "jo"])])
@pytest.mark.parametrize("type", ["i8", "i64"])
def test_checked_arithmetic_reads_the_flags_and_its_trap_is_out_of_line(type, flags, jumps):
    text = function(
        f"(%x: {type}, %y: {type}) -> {type}", f"%r = add.checked.{flags} {type} %x, %y", "ret %r"
    )
    code = decoded(text)
    assert mnemonics(spelled(code)) == ["add", *jumps, "ret"]
    assert all(each.near_branch_target > code[-1].ip for each in code[1:-1])


COUNTDOWN = """
    extern @e()
    func @f(%n: i64, %k: i64, %bystander: i64) -> i64, i64 {{
    entry:
      br loop
    loop:
      %i = phi i64 [%n, entry], [%less, loop]
      %sum = phi i64 [0, entry], [%grown, loop]
      %less = sub i64 %i, 3
      %mixed = xor i64 %sum, %i
      %grown = mul i64 %mixed, %k
      %more = icmp.ne i64 %less, 0
      br %more, loop, done
    done:
      {after}
      ret %grown, %bystander
    }}"""
# Otherwise the test would be of the counter before its step.
AS_WRITTEN = replace(PLAIN, disabled_rules=frozenset(("add_equals_constant", "sub_equals_zero")))


def test_a_loop_keeps_its_values_in_registers_and_reuses_the_flags():
    text = COUNTDOWN.format(after="")
    assert mnemonics(loop_of(text, AS_WRITTEN)) == ["xor", "imul", "add", "jne"]
    assert not any("rsp" in line for line in assembly(text))


def test_what_lives_across_a_later_call_is_spilled_outside_the_loop():
    text = COUNTDOWN.format(after="call @e()")
    assert any("[rsp" in line for line in assembly(text))
    assert not any("[" in line for line in loop_of(text))


def test_a_variable_in_memory_is_not_copied_on_the_paths_that_leave_it_alone():
    names = range(24)
    lines = ["br loop", "loop:", *(f"%v{n} = phi i64 [%x, entry], [%j{n}, join]" for n in names)]
    lines.append(f"switch i64 %v0, arm0 [{', '.join(f'{n}: arm{n}' for n in names)}]")
    for n in names:
        lines += [f"arm{n}:", f"%w{n} = mul i64 %v{n}, %v{(n + 1) % len(names)}", "br join"]
    lines.append("join:")
    for n in names:
        lines.append(
            f"%j{n} = phi i64 " + ", ".join(f"[%{'w' if arm == n else 'v'}{n}, arm{arm}]" for arm in names)
        )
    lines += ["%more = icmp.ne i64 %j0, 7", "br %more, loop, done", "done:", "ret %j1"]
    code = assembly(function("(%x: i64) -> i64", *lines))
    assert not any("xmm" in line for line in code)  # a move from slot to slot goes through one
    assert 10 < sum("[rsp" in line for line in code) < 5 * len(names)


def test_a_small_loop_is_aligned_and_its_jump_is_short():
    for padding in range(8):
        stores = [f"store i8 {each}, %p\n%p{each} = load.volatile i8 %p" for each in range(padding)]
        text = COUNTDOWN.format(after="").replace("%bystander: i64", "%bystander: i64, %p: ptr")
        code = decoded(text.replace("br loop", "\n".join((*stores, "br loop")), 1))
        (back,) = [each for each in code if each.is_jcc_short_or_near]
        assert back.is_jcc_short and back.near_branch_target // 32 == (back.next_ip - 1) // 32


def test_a_caller_keeps_values_in_registers_that_its_callee_leaves_alone():
    callee = "func @g(%x: i64) -> i64 {\nentry:\n%y = mul i64 %x, %x\nret %y\n}"
    lines = ("%a = call @g(%x)", "%b = call @g(%a)", "%c = add i64 %b, %x", "%d = xor i64 %c, %a", "ret %d")
    text = function("(%x: i64) -> i64", *lines, before=callee)
    assert assembly(text, function="g") == ["imul rax, rax", "ret"]
    assert not any("[rsp" in line or line.startswith("push") for line in assembly(text))


def switch(cases):
    arms = [line for index in range(len(cases)) for line in (f"case{index}:", f"ret {index}")]
    table = ", ".join(f"{value}: case{index}" for index, value in enumerate(cases))
    return function("(%x: i32) -> i32", f"switch i32 %x, other [{table}]", "other:", "ret -1", *arms)


def test_a_dense_switch_is_a_table_and_a_sparse_one_a_search():
    dense, sparse = assembly(switch(range(100, 164))), assembly(switch(range(0, 64_000, 1000)))
    assert mnemonics(dense).count("cmp") == 1 and any(re.fullmatch(r"jmp r\w+", line) for line in dense)
    assert "jae" in mnemonics(sparse) and not any(re.fullmatch(r"jmp r\w+", line) for line in sparse)


def test_a_check_in_a_growing_space_is_one_comparison_of_registers_and_is_not_repeated():
    lines = ("%w = zext i32 %x to i64", "%p = addr @m, %w", "%q = offset %p, 12", "%a = load i32 %q")
    text = function(
        "(%x: i32) -> i32",
        *lines,
        "%b = load i32 %p",
        "%r = xor i32 %a, %b",
        "ret %r",
        before="space @m size 64 max 65536",
    )
    (comparison,) = [line for line in assembly(text) if line.startswith("cmp")]
    assert re.fullmatch(r"cmp r\w+, r14", comparison)
    assert mnemonics(assembly(text))[-4:] == ["jae", "mov", "xor", "ret"]


def test_newer_instructions_appear_only_where_they_are_allowed():
    lines = [f"%{name} = {name} i64 %x" for name in ("clz", "ctz", "popcnt")]
    lines += ["%s = shl i64 %x, %y", "%n = xor i64 %x, -1", "%a = and i64 %n, %y", "%r = rotl i64 %x, 9"]
    text = function(
        "(%x: i64, %y: i64) -> " + ", ".join(["i64"] * 7), *lines, "ret %clz, %ctz, %popcnt, %s, %a, %r, %x"
    )
    newer = {"lzcnt", "tzcnt", "popcnt", "shlx", "andn", "rorx"}
    assert newer <= set(mnemonics(assembly(text, EVERY_FEATURE)))
    assert newer.isdisjoint(mnemonics(assembly(text, BASELINE)))


def test_an_empty_endless_loop_is_kept():
    code = decoded(function("()", "br a", "a:", "br b", "b:", "br a"))
    assert set(mnemonics(spelled(code))) == {"jmp"}
    assert {each.near_branch_target for each in code} <= {each.ip for each in code}


def test_only_an_interruptible_loop_reads_the_stack_limit():
    text = COUNTDOWN.format(after="")
    assert "cmp rsp, [r15]" in loop_of(text, Config(Options(interruptible=True), passes=()))
    assert "cmp rsp, [r15]" not in loop_of(text)


@pytest.mark.parametrize(
    ("config", "has_lines"),
    [(Config(passes=()), True), (Config(disabled_passes=frozenset({"merge"})), True), (Config(), False)],
)
def test_machine_code_is_the_same_with_and_without_debug_information(config, has_lines):
    """A trap reports its line, so checks are merged only within one."""
    for index in range(8):
        module = generate(3, index, Settings(size=80)).case().module
        everything = [each for function in module.functions.values() for each in function.instructions()]
        for instruction in everything:
            for record in instruction.debug:
                record.set(None)
            instruction.locations, instruction.debug = (), ()
        bare = compile_module(module, config)
        for place, instruction in enumerate(everything, 1):
            instruction.locations = (Location("source.c", place if has_lines else 1, place, declared=True),)
            numbers = [each for each in instruction.operands if each.type.is_int or each.type.is_float]
            if instruction.op.name != "phi":
                instruction.debug = tuple(DebugRecord("v", each.type, each) for each in numbers)
        described = compile_module(module, config)
        assert described.code == bare.code
        assert [site.kind for site in described.trap_sites] == [site.kind for site in bare.trap_sites]


def test_the_listing_names_calls_and_traps():
    text = listing(image_of((EXAMPLES / "spaces.air").read_text()))
    assert re.search(r"call 0\w* +; @read_tap", text) and re.search(
        r"ja 0x\w+ +; trap bounds at test:\d+", text
    )


def test_the_command_emits_both_forms():
    source = EXAMPLES / "control.air"
    assert "mul.checked.s i64" in command("assay", "compile", source, "--emit", "linear").stdout
    assert re.search(
        r"imul .*\n.* jo .*trap overflow", command("assay", "compile", source, "--emit", "asm").stdout
    )
