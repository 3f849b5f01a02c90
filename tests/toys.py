"""Experiments whose answers are known, and some that fail. They are loaded as a user's own would be."""

import math
import os
import signal
import time
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import special

from randsat_ray.checkpoints import run_resumable
from randsat_ray.declaration import (
    Deviations,
    Experiment,
    Formulas,
    Histogram,
    Keys,
    Mean,
    Parameters,
    Probability,
    Reading,
    Skewness,
    Variance,
)
from randsat_ray.kernels.compiler import kernel


def consume_cpu(seconds):
    deadline = time.thread_time() + seconds
    while time.thread_time() < deadline:
        pass


def append_log(directory, line):
    if directory:
        with Path(directory, f"{os.getpid()}.log").open("a") as log:
            print(line, file=log)


coin = Experiment(
    "toy.coin",
    "A coin that shows heads with probability theta, and a normal number around d.",
    quantities={"heads": Probability("heads"), "height": Mean("normal"), "height_of_heads": Mean("if heads")},
)


class Coin(Parameters):
    d: float = 0
    theta: float = Field(0.5, ge=0, le=1)


class TossedCoin(Coin):
    seconds: float = 0
    sleep_seconds: float = 0
    megabytes: float = 0
    log: str = ""  # a directory, where each process lists its samples
    throttle_file: str = ""  # a file: while it exists, a sample takes half a second

    def memory(self):
        return self.megabytes * 2e6 * self.theta


@coin.theory(version=1)
def compute_expectations(point: Coin):
    return {"heads": point.theta, "height": point.d, "height_of_heads": point.d}


@coin.instances(version=1)
def toss_coin(point: TossedCoin, keys: Keys):
    started = time.time()
    consume_cpu(point.seconds)
    time.sleep(0.5 if point.throttle_file and Path(point.throttle_file).exists() else point.sleep_seconds)
    append_log(point.log, f"{started} {time.time()} {os.getppid()} {os.environ.get('OPENBLAS_NUM_THREADS')}")
    generator = keys.generator()
    heads, height = generator.random() < point.theta, point.d + generator.normal()
    return {"heads": heads, "height": height, "height_of_heads": height if heads else None}


ramp = Experiment(
    "toy.ramp", "Whether a formula's number is below theta.", quantities={"below": Probability("")}
)


@ramp.instances(version=1, curve="theta", batched=True)
def sample_ramp(points: list[TossedCoin], keys: Keys):
    append_log(points[0].log, f"{len(keys.formula)} {' '.join(str(point.theta) for point in points)}")
    if points[0].d < 0 and any(point.theta == 0.5 for point in points):
        raise ArithmeticError("no answer at one half")
    return [{"below": keys.formula[:, 0] / 2.0**64 < point.theta} for point in points]


step = Experiment(
    "toy.step", "A step at d = 2 + 20/n, of width 2/sqrt(n).", quantities={"past": Probability("")}
)


@step.theory(version=1)
def compute_step(point: Coin):
    return {"past": float(point.d > 2 + point.theta)}


@step.instances(version=1, batched=True)
def sample_smooth_step(point: Formulas, keys: Keys):
    if point.k == 13 and point.d > 2:
        raise ArithmeticError("unlucky")
    zigzag = 0.3 * (point.n % 2)  # odd sizes follow no power law
    probability = (1 + np.tanh((point.d - 2 - zigzag - 20 / point.n) * point.n**0.5 / 2)) / 2
    return {"past": keys.other[:, 0] / 2.0**64 < probability}


faulty = Experiment(
    "toy.faulty", "Fails in the way that `fault` names.", quantities={"x": Mean(""), "p": Probability("")}
)


class Fault(Parameters):
    fault: str
    flag: str = ""  # a file: while it exists, there is no fault


@kernel(nogil=False)
def run_busy_loop(iteration_count):
    total = 0.0
    for i in range(iteration_count):
        total += np.sin(i)
    return total


@faulty.instances(version=1, samples=20)
def inject_fault(point: Fault, keys: Keys):
    x = keys.generator().random()
    fault = "none" if point.flag and Path(point.flag).exists() else point.fault
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "endless":
        run_busy_loop(1)
        Path(f"{point.flag}.spinning").touch()
        run_busy_loop(10**15)
    if fault == "raise":
        raise ZeroDivisionError("as told")
    is_rare = x < 0.3
    return {
        "none": {"x": x, "p": is_rare},
        "nan": {"x": np.nan if is_rare else x, "p": is_rare},
        "inf": {"x": np.inf if is_rare else x, "p": is_rare},
        "missing": {"x": x},
        "fraction": {"x": x, "p": x},
        "undecided": {"x": Reading(x, decided=not is_rare), "p": Reading(True, decided=not is_rare)},
        "unsettled": {"x": Reading(x, converged=not is_rare), "p": is_rare},
    }[fault]


gamma = Experiment(
    "toy.gamma",
    "A number from the gamma distribution of shape d.",
    quantities={
        "draw": Mean("the number"),
        "variance": Variance("its variance", of="draw"),
        "skewness": Skewness("its skewness", of="draw"),
        "around": Deviations("its distribution around the mean", of="draw", bins=10, between=(-5, 5)),
        "pair": Histogram("always in one cell", bins=2, between=(0, 2), joint=True),
    },
)


class Gamma(Parameters):
    d: float
    algorithm: Literal["plain", "shifted"] = "plain"
    shift: float | None = None
    cap: float = Field(math.inf, ge=0, allow_inf_nan=True)

    @classmethod
    def resolved(cls, named):
        return named | {"shift": (named["shift"] or 1.0) if named["algorithm"] == "shifted" else None}


@gamma.theory(version=1, without=["draw", "around", "pair"])
def compute_moments(point: Gamma):
    return {"variance": point.d, "skewness": 2 / point.d**0.5}


@gamma.instances(version=1, batched=True)
def draw_gamma(point: Gamma, keys: Keys):
    draws = np.minimum(special.gammaincinv(point.d, keys.other[:, 0] / 2.0**64), point.cap)
    return {"draw": draws + (point.shift or 0), "pair": np.tile([[0, 1], [0, 0]], (len(draws), 1, 1))}


chain = Experiment("toy.chain", "A chaotic map, iterated in resumable stages.", quantities={"x": Mean("")})


class Chain(Parameters):
    theta: float = 0
    stages: int = 2
    steps: int = 4  # of each stage
    seconds: float = 0  # of CPU time for each step
    state_bytes: int = 0
    log: str = ""  # a directory, where each process lists its steps


class LogisticMap:
    def __init__(self, point, x):
        self.point, self.x, self.step = point, x, 0

    @property
    def is_finished(self):
        return self.step == self.point.steps

    def advance(self):
        consume_cpu(self.point.seconds)
        self.x, self.step = 4 * self.x * (1 - self.x), self.step + 1
        append_log(self.point.log, f"{self.x} {self.step} {os.getppid()}")

    def export_state(self):
        return {"x": self.x, "step": self.step, "padding": np.zeros(self.point.state_bytes, np.uint8)}

    def import_state(self, state):
        self.x, self.step = float(state["x"]), int(state["step"])


@chain.population(version=1, samples=1, curve="theta")
def iterate_map(points: list[Chain], keys: Keys):
    x = keys.generator().random()
    for _ in range(points[0].stages):
        run_resumable(stage := LogisticMap(points[0], x))
        x = stage.x
    if any(point.theta < 0 for point in points):
        raise ArithmeticError("theta is negative")
    return [{"x": x + point.theta} for point in points]
