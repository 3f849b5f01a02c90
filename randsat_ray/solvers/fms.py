import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.formulas import draw_index
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element
from randsat_ray.kernels.random import Key, draw_uniform, open_stream
from randsat_ray.solvers import BudgetedSolver, SolverResult
from randsat_ray.solvers.core.local_search import LocalSearch
from randsat_ray.solvers.core.walker import Walker, flip_variable, get_energy_change


class FocusedMetropolis(BudgetedSolver):
    """Flip a random variable of a random violated clause with probability min(1, noise^ΔE)."""

    name = "fms"
    version = 1

    noise: float = Field(ge=0, le=1, description="probability of accepting a flip with ΔE = 1")

    @classmethod
    def get_default_options(cls, k: int) -> dict[str, float]:
        # The optimal noise falls about geometrically with k, from its known value at k = 3.
        return {"noise": float(f"{0.37 * 0.792 ** (k - 3):.3g}")}

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        search = LocalSearch(cnf, key, self.get_step_limit(cnf.n), with_make_counts=True)
        energy_changes = np.arange(int(np.diff(search.occurrences.starts).max()) + 1)
        return search.run_kernel(_run_steps, np.power(self.noise, energy_changes, dtype=np.float64))


@kernel(_nrt=False)
def _run_steps(
    walker: Walker, energy: int, key: Key, step: int, stop_step: int, probabilities: NDArray[np.float64]
) -> tuple[int, int]:
    stream = open_stream(key)
    while energy and step < stop_step:
        a, length = walker.violated[draw_index(energy, stream, 3 * step)], 0
        for j in range(len(walker.positions)):
            length += walker.variables[a, j] < len(walker.assignment)
        variable = np.uint32(walker.variables[a, draw_index(length, stream, 3 * step + 1)])
        prefetch_element(walker.clauses, walker.starts[np.uint32(2 * variable + 1)])
        random_value = draw_uniform(stream, 3 * step + 2)
        if random_value < probabilities[np.uint32(max(get_energy_change(walker, variable), 0))]:
            energy = flip_variable(walker, variable, energy)
        step += 1
    return step, energy
