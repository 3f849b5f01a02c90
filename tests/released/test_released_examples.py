import re
from pathlib import Path

import pytest

EXAMPLES = re.findall(
    r"## (\S+)\n\n```python\n(.*?)```",
    Path(__file__).with_name("examples-0.1.0.txt").read_text("utf-8"),
    re.DOTALL,
)


@pytest.mark.parametrize(("page", "code"), EXAMPLES, ids=[page for page, _ in EXAMPLES])
def test_released_example_runs_unchanged(page, code):
    exec(compile(code, page, "exec"), {"__name__": "example"})
