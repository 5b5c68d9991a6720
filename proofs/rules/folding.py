"""Result a rule whose pattern has an operation on constants, which folding removes before it can match.

The usual cause is a capital letter, which makes a name a constant. The proof then covers no poison, so
it says nothing of the rule that was meant.
"""

from assay.fastimpl.rewrite.model import Apply, Instance, Rule, Variable


def _folded_operation(instance: Instance) -> Apply | None:
    foldable = (node for node in instance.pattern if isinstance(node, Apply) and node.form.op.opcode.meaning)
    return next((node for node in foldable if all(each.constant for each in node.operands)), None)


def folding_problem(rule: Rule) -> str | None:
    """What to tell its writer, if folding leaves no typing or alternative anything to match."""
    folded = [node for node in map(_folded_operation, rule.instances) if node is not None]
    if len(folded) < len(rule.instances):
        return None
    problem = f"folding leaves it nothing to match, since its `{folded[0].form.op}` has only constants"
    names = dict.fromkeys(each.name for each in folded[0].operands if isinstance(each, Variable))
    lower = ", ".join(f"`{name.lower()}`" for name in names)
    advice = f"; a capital makes a name a constant, so use lower case for any value: {lower}"
    return problem + advice if names else problem
