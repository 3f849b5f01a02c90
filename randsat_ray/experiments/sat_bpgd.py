from randsat_ray.declaration import Curves, Experiment, Keys, Mean, Probability, Values
from randsat_ray.experiments._counting import UNDECIDED
from randsat_ray.experiments._guided_decimation import GuidedDecimationFormulas
from randsat_ray.instances.counting.budget import BudgetExceededError

bpgd = Experiment(
    "sat.bpgd",
    "The success probability and halting time of BP-guided decimation on random k-SAT.",
    quantities={
        "success": Probability("the run ends at a solution", label="success probability"),
        "halt_theta": Mean(
            "fraction of decimation steps completed before the conflict, among failed runs",
            label=r"$\theta_\mathrm{halt}$",
            between=(0, 1),
        ),
    },
    figures=[Curves(x="d", y="success"), Curves(x="d", y="halt_theta")],
    example={"k": 4, "alpha": {"from": 6, "to": 9, "step": 1}, "n": [50, 100], "samples": 40},
)


@bpgd.instances(version=1, samples=100)
def measure_formula(point: GuidedDecimationFormulas, keys: Keys) -> Values:
    try:
        run = point.create_decimation(keys)
        is_solved = run.run_to_completion() is not None
    except BudgetExceededError:
        return {"success": UNDECIDED, "halt_theta": UNDECIDED}
    return {"success": is_solved, "halt_theta": None if is_solved else run.step_count / point.n}
