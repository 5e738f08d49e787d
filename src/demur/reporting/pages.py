"""Filling in the templates of demur's pages."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.reporting import text


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("demur.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(template: str, **values: object) -> str:
    return _templates().get_template(template).render(text=text, **values)
