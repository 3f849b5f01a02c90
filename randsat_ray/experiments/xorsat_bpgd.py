from randsat_ray.declaration import Curves, Experiment, Formulas, Keys, Mean, Probability, Reading, Values
from randsat_ray.experiments._xorsat import XorsatParameters
from randsat_ray.instances import xorsat_propagation
from randsat_ray.theory.xorsat.bpgd import compute_success_probability

bpgd = Experiment(
    "xorsat.bpgd",
    "The success probability of BP-guided decimation on random k-XORSAT.",
    quantities={
        "success": Probability("the run ends without a conflict", label="success probability"),
        "halt_theta": Mean(
            "fraction of decimation steps completed before the conflict, among failed runs",
            label=r"$\theta_\mathrm{halt}$",
            between=(0, 1),
        ),
    },
    figures=[Curves(x="d", y="success"), Curves(x="d", y="halt_theta")],
    example={"k": 3, "d": {"from": 0.2, "to": 2.2, "step": 0.2}, "n": [1000, 10000], "samples": 2000},
)


class XorsatFormulas(XorsatParameters, Formulas):
    def memory(self) -> float:
        return xorsat_propagation.memory(self.k, self.n, self.m)


@bpgd.theory(version=1, without=["halt_theta"])
def compute_limits(point: XorsatParameters) -> Values:
    return {"success": compute_success_probability(point.k, point.d)}


@bpgd.instances(version=1, batched=True)
def measure_formulas(point: XorsatFormulas, keys: Keys) -> Values:
    clause_counts = point.draw_clause_counts(keys)
    halting_steps = xorsat_propagation.halting_turns(
        point.k, point.n, clause_counts, keys.formula, keys.other
    )
    return {
        "success": halting_steps < 0,
        "halt_theta": Reading(halting_steps / point.n, defined=halting_steps >= 0),
    }
