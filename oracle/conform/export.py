"""The suite as plain files, for a harness that speaks no protocol."""

import json
from collections.abc import Sequence
from pathlib import Path

from assay.spec.conformance.suite import VERSION, Case, rules
from assay.spec.files import write_atomically
from assay.spec.json_form.writer import print_json_form
from assay.spec.text.parser import parse_module


def export_suite(cases: Sequence[Case], folder: Path) -> None:
    """Each case as `NAME.air` and, unless it is invalid, `NAME.json`; then `suite.json`, which lists them."""
    index = []
    for case in cases:
        (folder / case.topic).mkdir(parents=True, exist_ok=True)
        text, form = f"{case.name}.air", None if case.rejections else f"{case.name}.json"
        write_atomically(folder / text, case.text)
        if form:
            write_atomically(folder / form, print_json_form(parse_module(case.text, text)))
        about = {"features": sorted(case.features), "rules": case.rules, "generated": case.generated}
        index.append(
            {
                "name": case.name,
                "topic": case.topic,
                **about,
                "reject": case.rejections,
                "text": text,
                "json": form,
            }
        )
    listing = {"suite_version": VERSION, "cases": index, "rules": rules()}
    write_atomically(folder / "suite.json", json.dumps(listing, indent=2) + "\n")
