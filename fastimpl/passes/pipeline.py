"""Every pass by name, and the order in which they run."""

from assay.fastimpl.config import Config
from assay.fastimpl.passes.checks.classify import CHECKS
from assay.fastimpl.passes.checks.merge import MERGE
from assay.fastimpl.passes.combine import COMBINE, REMAINDERS, USER_RULES
from assay.fastimpl.passes.control.cfg import CFG
from assay.fastimpl.passes.control.inline import INLINE
from assay.fastimpl.passes.control.select import SELECT
from assay.fastimpl.passes.control.thread import THREAD
from assay.fastimpl.passes.flags import MARK_FLOW
from assay.fastimpl.passes.loops.hoist import HOIST
from assay.fastimpl.passes.loops.rotate import ROTATE
from assay.fastimpl.passes.loops.unroll import UNROLL
from assay.fastimpl.passes.loops.vectorise import VECTORISE
from assay.fastimpl.passes.loops.version import VERSION
from assay.fastimpl.passes.lower import LOWER
from assay.fastimpl.passes.manager import Pass
from assay.fastimpl.passes.memory.promote import PROMOTE
from assay.fastimpl.passes.memory.stores import DEAD_STORES
from assay.fastimpl.passes.scalar.constants import CONSTANTS
from assay.fastimpl.passes.scalar.dead import DEAD
from assay.fastimpl.passes.scalar.numbering import NUMBER
from assay.fastimpl.passes.scalar.sink import SINK
from assay.spec.ops.opcode import Stage

STANDARD = (
    USER_RULES,
    PROMOTE,
    INLINE,
    PROMOTE,
    LOWER,
    CONSTANTS,
    COMBINE,
    THREAD,
    NUMBER,
    ROTATE,
    CHECKS,
    REMAINDERS,
    HOIST,
    VERSION,
    MERGE,
    DEAD_STORES,
    DEAD,
    SINK,
    SELECT,
    CFG,
    VECTORISE,
    UNROLL,
)

PASSES = {each.name: each for each in (*STANDARD, MARK_FLOW)}
REQUIRED = frozenset((LOWER.name, MARK_FLOW.name))  # the back end needs these, so they cannot be disabled
# A copy of a check may fail where the original need not, so warnings come from these alone.
WITHOUT_COPIES = tuple(each.name for each in (PROMOTE, LOWER, CONSTANTS, NUMBER, CONSTANTS, CHECKS))


def schedule(config: Config, stage: Stage) -> list[Pass]:
    """The passes to run. Lowering comes where it is asked for, or else where it is first needed."""
    chosen = STANDARD if config.passes is None else [PASSES[name] for name in config.passes]
    disabled = config.disabled_passes - REQUIRED
    order = []
    for each in (*(each for each in chosen if each is not MARK_FLOW), MARK_FLOW):
        if each.name in disabled:
            continue
        if stage is Stage.SOURCE and (each is LOWER or each.needs_lowered):
            order.append(LOWER)
            stage = Stage.LOWERED
        if each is not LOWER:
            order.append(each)
    return order
