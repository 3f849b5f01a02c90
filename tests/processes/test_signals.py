"""A signal ends a command that would otherwise stay in compiled code for hours."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from randsat_ray.formats.dimacs import write_dimacs
from randsat_ray.instances.formulas import draw_formula
from support import make_coin_study, run_in_process, start_command, wait_for_exit, wait_until

ENDLESS_QUERY = "WITH RECURSIVE r(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM r) SELECT MAX(x) FROM r"


def wait_for_cpu_seconds(process, seconds):
    wait_until(lambda: psutil.Process(process.pid).cpu_times().user > seconds)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_formula_inside_the_solver(number):
    formula = draw_formula(3, 1000, 4400, np.array([1, 1], np.uint64))
    write_dimacs(
        Path("hard.cnf"), 1000, np.where(formula.negated, -1, 1) * (formula.variables + 1), False, ""
    )
    process = start_command("formula", "hard.cnf", "--budget=1e15")
    wait_until(
        lambda: any("pysolvers" in mapping.path for mapping in psutil.Process(process.pid).memory_maps())
    )
    wait_for_cpu_seconds(process, psutil.Process(process.pid).cpu_times().user + 0.5)
    process.send_signal(number)
    assert wait_for_exit(process, expect=3).stderr == "Stopped.\n"


def test_interrupt_ends_a_query():
    run_in_process("randsat.db", make_coin_study(samples=1))
    process = start_command("sql", ENDLESS_QUERY)
    wait_for_cpu_seconds(process, 2)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process, expect=3).stderr == "Stopped.\n"


def test_interrupt_ends_a_query_from_python():
    run_in_process("randsat.db", make_coin_study(samples=1))
    script = f"import randsat_ray\ntry: randsat_ray.sql('{ENDLESS_QUERY}')\nexcept KeyboardInterrupt: exit(7)"
    process = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)
    wait_for_cpu_seconds(process, 4)
    process.send_signal(signal.SIGINT)
    wait_for_exit(process, expect=7)
