import os
import re
import subprocess
from pathlib import Path

from support import BIN, ROOT


def test_readme_commands_run_in_a_shell():
    script = re.search(r"```sh\n(randsat .*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    output = subprocess.check_output(["bash", "-ec", script], env=environment, text=True)
    assert re.search(r"d +n +value +stderr +theory\n-.*\n *\d", output)
    assert Path("figures/bpgd-xorsat.bpgd-success.png").exists()
