"""A module's file in the standard layout. WebAssembly has none, and gives its translation."""

import json

from assay.bridges.loading import Format, Source, module_from
from assay.spec.errors import InvalidInput
from assay.spec.json_form.writer import print_json_form
from assay.spec.text.formatter import format_source
from assay.spec.text.printer import print_module
from assay.spec.text.source import expected_rejections


def standard_layout(source: Source) -> bytes:
    """Only a valid module is touched. One that is invalid on purpose stays as it is."""
    if source.format is Format.JSON:
        return print_json_form(module_from(source), json.loads(source.text).get("$schema")).encode()
    if source.format is not Format.AIR:
        return print_module(module_from(source)).encode()
    try:
        module_from(source)
    except InvalidInput as error:
        expected = {code for code, _ in expected_rejections(source.text)}
        if expected and expected <= {diagnostic.code for diagnostic in error.diagnostics}:
            return source.data
        raise
    return format_source(source.text).encode()
