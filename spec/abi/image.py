"""What a compiler produces, and how it is called.

An image is position-independent x86-64 code that is never written to; constants and jump tables
lie within it. It uses the baseline with SSE4.1, and whatever `Options.features` allows. No vector register
has more than 128 bits in use at a call. It is loaded at a page boundary.

Each function that is not an extern has an *entry*, which follows the System V convention:

    uint32_t entry(void *context, uint64_t *words);

`words` holds the arguments, as `types.in_words` lists them, and receives the results in the
same way; it has room for the longer list. Going in, the bits above a narrow value are junk. Coming
out, they are zero. A float travels as its bits. The entry returns `RETURNED`, `ABORTED`, or
`FIRST_SITE` plus an index into `trap_sites`. On every path it keeps the callee-saved registers,
leaves the direction flag clear, and restores the context's `UNWIND` word, so it can be re-entered.
How functions call each other inside an image is the compiler's own business, but the stack is
aligned to 16 at every `call`.

Checks are explicit branches. A function compares its whole frame with the context's `STACK_LIMIT`
(unsigned) before touching it, and traps `stack`. Code may use `STACK_SLACK` bytes below the limit
unchecked, besides what an entry needs to pass its arguments. With `Options.interruptible`, every
cycle of the control-flow graph repeats the comparison, so another thread can stop a run by raising
the limit to all ones.

An external call goes through the context's `HOST_CALL` word, also by System V:

    uint32_t host_call(void *context, uint32_t function_index, uint64_t *words);

Its `words` work in the same way, and in both directions the bits above a narrow value are junk. It
returns 0 to go on; otherwise the entry returns `ABORTED`.

Growth that would leave a space fewer spare bytes below its `max` than are withheld first calls the host
with the index `COMMIT`, and two words: the offset of the withheld word, and that number of spare bytes.
The host may then change any withheld word. If too many bytes are still withheld, the growth gives -1.

Where the layout has guard pages, the host keeps them out of reach, but for that space's present
bytes. An instruction that touches one has no effect. The host sets `eax` to `FAULTED` plus the instruction's
offset, and goes on at `fault_exit`, from where the entry returns that status. It stands for the status of the
first of `fault_sites` that ends after the offset. With the feature `gsbase`, the base of the segment `gs`
is also that space's start whenever the code runs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from assay.spec.abi.layout import Layout
from assay.spec.ir.location import Location
from assay.spec.ops.opcode import TrapKind

RETURNED, ABORTED, FIRST_SITE = 0, 1, 2
COMMIT = 0xFFFF_FFFF  # no function has this index
FAULTED = 1 << 31
STACK_SLACK = 1024
FEATURES = frozenset(("popcnt", "lzcnt", "bmi1", "bmi2", "sse4.2"))  # unicorn lacks bzhi, pdep and blsi
NATIVE_FEATURES = FEATURES | {"avx", "avx2", "gsbase"}


class Options(NamedTuple):
    features: frozenset[str] = FEATURES
    interruptible: bool = False
    guard_pages: bool = False  # the host can catch an access to a guard page


class TrapSite(NamedTuple):
    kind: TrapKind
    location: Location | None


class Symbol(NamedTuple):
    """A range of the code. `function` names the IR function whose body it is, if it is one."""

    name: str
    offset: int
    size: int
    function: str | None = None
    is_data: bool = False


class Image(NamedTuple):
    code: bytes | bytearray
    entries: Mapping[str, int]  # by function name
    symbols: Sequence[Symbol]  # in order, covering all but padding
    trap_sites: Sequence[TrapSite]
    layout: Layout
    volatile_sites: Sequence[int] = ()  # the one instruction that makes each volatile access
    fault_sites: Sequence[tuple[int, int]] = ()  # in order: where a stretch of code ends, and its status
    fault_exit: int = 0
