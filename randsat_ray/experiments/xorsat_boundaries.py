from randsat_ray.declaration import Domain, Experiment, Location, PhaseDiagram, Region, Values
from randsat_ray.experiments._xorsat import XorsatParameters
from randsat_ray.theory import xorsat

BOUNDARY_QUANTITIES = {
    "theta_reconstruction": Location(
        "above it, some locked variables are not implied", axis="theta", label=r"$\theta^*$"
    ),
    "theta_condensation": Location(
        "above it, the locked variables are frozen, and BP is wrong",
        axis="theta",
        label=r"$\theta_\mathrm{cond}$",
    ),
    "theta_propagation": Location(
        "above it, unit propagation finds the frozen variables", axis="theta", label=r"$\theta_*$"
    ),
}

EASY_REGION = Region("BP correct, non-reconstruction", tint=0, hatched=True)
REGIONS = [
    EASY_REGION,
    Region("BP correct, reconstruction", tint=0),
    Region("BP wrong, non-reconstruction", tint=1, hatched=True),
    EASY_REGION,
]

SATISFIABLE_DOMAIN = Domain(
    "up to the satisfiability threshold",
    lambda point: point.d <= xorsat.compute_d_sat(point.k).value,
    boundary="unsatisfiable",
)

boundaries = Experiment(
    "xorsat.boundaries",
    "The phase boundaries of decimated random k-XORSAT, as values of theta. There are none for d <= d_min.",
    quantities=BOUNDARY_QUANTITIES,
    figures=[
        PhaseDiagram(x="d", lines=list(BOUNDARY_QUANTITIES), regions=REGIONS, domain=SATISFIABLE_DOMAIN)
    ],
    example={"k": 3, "d": {"from": 2.05, "to": 2.75, "step": 0.05}},
)


@boundaries.theory(version=1)
def compute_boundaries(point: XorsatParameters) -> Values:
    thetas = xorsat.compute_boundaries(point.k, point.d)
    if thetas is None:
        return dict.fromkeys(BOUNDARY_QUANTITIES)
    return dict(zip(BOUNDARY_QUANTITIES, thetas, strict=True))
