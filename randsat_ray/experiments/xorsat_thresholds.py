from randsat_ray.declaration import PUBLISHED, Curves, Experiment, Location, Values
from randsat_ray.experiments._xorsat import XorsatClauseLength
from randsat_ray.theory import xorsat

thresholds = Experiment(
    "xorsat.thresholds",
    "The phase transitions of random k-XORSAT, as mean degrees.",
    quantities={
        "d_min": Location("above it, BP-guided decimation fails", axis="d", label=r"$d_\mathrm{min}$"),
        "d_core": Location(
            "above it, the formula has a 2-core",
            axis="d",
            label=r"$d_\mathrm{core}$",
            published=PUBLISHED["xorsat"]["core"],
        ),
        "d_sat": Location(
            "above it, the formula has no solution",
            axis="d",
            label=r"$d_\mathrm{sat}$",
            published=PUBLISHED["xorsat"]["satisfiability"],
        ),
    },
    figures=[
        Curves(x="k", y=["d_min", "d_core", "d_sat"], name="degrees"),
        Curves(x="k", y=["d_min", "d_core", "d_sat"], name="densities", over="k", label=r"$\alpha = d/k$"),
    ],
    example={"k": [3, 4, 5, 6, 7]},
)


@thresholds.theory(version=1)
def compute_thresholds(point: XorsatClauseLength) -> Values:
    return {
        "d_min": xorsat.compute_d_min(point.k),
        "d_core": xorsat.compute_d_core(point.k),
        "d_sat": xorsat.compute_d_sat(point.k),
    }
