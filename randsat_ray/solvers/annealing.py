import math

from pydantic import Field

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.formulas import draw_index
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.random import Key, draw_uniform, open_stream
from randsat_ray.solvers import BudgetedSolver, FormulaSize, SolverResult
from randsat_ray.solvers.core.local_search import LocalSearch
from randsat_ray.solvers.core.walker import Walker, flip_variable, get_energy_change


class Annealing(BudgetedSolver):
    """Metropolis dynamics on random variables. Step i, from 0, is at `temperature` * (1 - i / step_limit)."""

    name = "annealing"
    version = 1

    temperature: float = Field(0.5, gt=0, le=1e6, description="initial temperature")

    def estimate_step_work(self, size: FormulaSize) -> float:
        return 0.5

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        step_limit = self.get_step_limit(cnf.n)
        search = LocalSearch(cnf, key, step_limit, with_make_counts=True, steps_per_flip=4)
        return search.run_kernel(_run_steps, step_limit, self.temperature)


@kernel(_nrt=False)
def _run_steps(
    walker: Walker, energy: int, key: Key, step: int, stop_step: int, step_limit: int, temperature: float
) -> tuple[int, int]:
    stream = open_stream(key)
    # exp(-1 / T) at an earlier step bounds the acceptance probability of every later ΔE > 0, so most
    # proposals are rejected without an exponential. Any such bound gives the same flips.
    probability_bound = 1.0
    while energy and step < stop_step:
        variable = draw_index(len(walker.assignment), stream, 2 * step)
        random_value = draw_uniform(stream, 2 * step + 1)
        energy_change = get_energy_change(walker, variable)
        is_accepted = energy_change <= 0
        if (random_value < probability_bound) & (energy_change > 0):
            probability_bound = math.exp(-step_limit / (temperature * (step_limit - step)))
            is_accepted = random_value < probability_bound**energy_change
        if is_accepted:
            energy = flip_variable(walker, variable, energy)
        step += 1
    return step, energy
