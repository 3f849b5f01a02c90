"""Loading users' files in a test, without affecting other tests."""

import re

from randsat_ray.declaration import catalogue
from randsat_ray.declaration.schema import REGISTRIES


def isolate_catalogue(monkeypatch):
    """Undo, at the end of the test, the loads that follow this call."""
    for name in ("_loaded_experiments", "_component_sources", "_source_order"):
        monkeypatch.setattr(catalogue, name, dict(getattr(catalogue, name)))
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "loaded", dict(registry.loaded))


def read_example(page, language):
    """Return the first code block of that language in a Markdown file."""
    return re.search(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1]
