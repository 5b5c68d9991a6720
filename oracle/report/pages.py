"""Self-contained HTML pages. A template extends `page.html.jinja`, and every value is escaped."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_TEMPLATES = Path(__file__).parent / "templates"


def render(template: Path, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader([template.parent, _TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["grouped"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    page = environment.get_template(template.name).render(values)
    return page.encode(errors="backslashreplace").decode()  # a file's name may hold lone surrogates
