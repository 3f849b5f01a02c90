"""An experiment whose domain is known exactly. Tests load it as a user's file."""

from randsat_ray.declaration import (
    Curves,
    Domain,
    Experiment,
    HeatMap,
    Histogram,
    Keys,
    Mean,
    Parameters,
    Reading,
)

BELOW_LIMIT = Domain(
    "below d = k - 0.7",
    lambda point: point.d < point.k - 0.7,
    alternative="Use <b>continuation</b>.",
    boundary=r"limit $\frac$",
)

experiment = Experiment(
    "toy.domain",
    "",
    quantities={
        "bounded": Mean("", domain=BELOW_LIMIT),
        "continuation": Mean("", same_as="bounded"),
        "cost": Mean(""),
        "spread": Histogram("", bins=2, between=(0, 1), domain=BELOW_LIMIT),
    },
    figures=[
        Curves("d", ["bounded", "continuation"]),
        HeatMap("d", "theta", domain=Domain("", lambda point: point.d < 3 + point.theta, boundary="wedge")),
    ],
)


class Point(Parameters):
    k: int = 3
    d: float
    theta: float = 0


class SizedPoint(Point):
    n: int = 10


@experiment.theory(version=1)
def compute_limit(point: Point):
    return {"bounded": point.d + point.k, "cost": point.d, "spread": [0.5, 0.5]}


@experiment.instances(version=1, samples=20)
def draw_sample(point: SizedPoint, keys: Keys):
    noise = keys.generator().random()
    cost = Reading(point.d + noise, decided=point.d != 3 or noise < 0.3)
    return {"bounded": point.d + point.k + noise - 0.5, "cost": cost, "spread": [noise, 1 - noise]}
