"""Rewrite the generated cases and `rules.json`. Run it from the root of a checkout."""

from pathlib import Path

from assay.spec.conformance import suite
from assay.spec.conformance.generate.reference import rules_json
from assay.spec.conformance.generate.tables import generated_cases
from assay.spec.files import write_atomically


def main() -> None:
    write_atomically(suite.RULES, rules_json(Path("docs/reference/language.md").read_text(encoding="utf-8")))
    texts = generated_cases()
    for case in suite.cases():
        if case.generated and case.name not in texts:
            (suite.CASES / f"{case.name}.air").unlink()
    for name, text in texts.items():
        path = suite.CASES / f"{name}.air"
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, text)


if __name__ == "__main__":
    main()
