from pydantic import Field

from randsat_ray.declaration import Curves, Experiment, Mean, Values
from randsat_ray.experiments._xorsat import DecimatedXorsatParameters
from randsat_ray.theory.xorsat import limits

potential = Experiment(
    "xorsat.potential",
    "The potential of decimated random k-XORSAT, and the map whose fixed points are its stationary points.",
    quantities={
        "potential": Mean("the Bethe nullity if a fraction z of the messages is frozen", label=r"$\Phi(z)$"),
        "map": Mean(
            "the fraction of frozen messages after one iteration", label=r"$\phi(z)$", between=(0, 1)
        ),
    },
    figures=[Curves(x="z", y="potential"), Curves(x="z", y="map")],
    example={"k": 3, "d": 2.4, "theta": [0.01, 0.06, 0.1, 0.2], "z": {"from": 0, "to": 1, "step": 0.02}},
)


class PotentialParameters(DecimatedXorsatParameters):
    z: float = Field(ge=0, le=1, description="fraction of frozen messages")


@potential.theory(version=1)
def evaluate_potential(point: PotentialParameters) -> Values:
    arguments = point.k, point.d, point.theta, point.z
    return {
        "potential": limits.approximate_potential(*arguments),
        "map": limits.approximate_fixed_point_map(*arguments),
    }
