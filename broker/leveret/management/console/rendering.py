"""Fills templates without holding up the broker: they compile in a thread, and run in slices."""

import asyncio
from functools import cached_property
from typing import Any

lazy import jinja2  # a broker that serves only the API and probes never needs it

from leveret import __version__, quantities
from leveret.management.console import fields, links, wording
from leveret.management.pacing import in_slices
from leveret.names import DEFAULT_EXCHANGE


class Templates:
    def __init__(self) -> None:
        self._compiled: dict[str, jinja2.Template] = {}
        self._compiling = asyncio.Lock()

    async def render(self, name: str, context: dict[str, Any]) -> bytes:
        if name not in self._compiled:
            async with self._compiling:
                self._compiled[name] = await asyncio.to_thread(self._compile, name)
        pieces = self._compiled[name].generate(context)
        return "".join(["".join(part) async for part in in_slices(pieces)]).encode(errors="replace")

    def _compile(self, name: str) -> jinja2.Template:
        for shared in self._environment.list_templates():
            if shared.startswith("parts/"):
                self._environment.get_template(shared)
        return self._environment.get_template(f"{name}.html")

    @cached_property
    def _environment(self) -> jinja2.Environment:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.globals.update(
            link=links.link,
            object_link=links.object_link,
            version=__version__,
            DEFAULT_EXCHANGE=DEFAULT_EXCHANGE,
        )
        environment.filters.update({each.__name__: each for each in _FILTERS})
        return environment


_FILTERS = (
    fields.format_nested,
    fields.format_pairs,
    quantities.counted,
    quantities.duration,
    quantities.number,
    quantities.relative,
    quantities.size,
    wording.hex_dump,
    wording.moment,
    wording.sentence,
    wording.short_number,
)
