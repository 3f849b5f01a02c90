import numpy as np
from pydantic import Field

from randsat_ray.instances.cnf import Cnf, Indices
from randsat_ray.instances.formulas import draw_index
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element
from randsat_ray.kernels.integers import as_int
from randsat_ray.kernels.random import Key, draw_uniform, open_stream
from randsat_ray.solvers import BudgetedSolver, SolverResult
from randsat_ray.solvers.core.local_search import LocalSearch
from randsat_ray.solvers.core.walker import Walker, flip_variable


class WalkSat(BudgetedSolver):
    """In a random violated clause, flip a variable that breaks no clause.

    If there is none, flip any variable with probability `noise`, and otherwise one that breaks the fewest
    clauses. Ties are broken at random.
    """

    name = "walksat"
    version = 1

    noise: float = Field(ge=0, le=1, description="probability of a random flip in WalkSAT")

    @classmethod
    def get_default_options(cls, k: int) -> dict[str, float]:
        # The optimal noise falls about geometrically with k, from its known value at k = 3.
        return {"noise": float(f"{0.57 * 0.72 ** (k - 3):.2g}")}

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        return self.run_search(cnf, key, self.get_step_limit(cnf.n))

    def run_search(self, cnf: Cnf, key: Key, step_limit: int) -> SolverResult:
        search = LocalSearch(cnf, key, step_limit, with_make_counts=False)
        return search.run_kernel(_run_steps, self.noise, np.empty(len(search.walker.positions), np.uint32))


@kernel(_nrt=False)
def _run_steps(
    walker: Walker, energy: int, key: Key, step: int, stop_step: int, noise: float, candidates: Indices
) -> tuple[int, int]:
    variables, break_counts, stream = walker.variables, walker.break_counts, open_stream(key)
    padding = as_int(break_counts[len(walker.assignment)])
    while energy and step < stop_step:
        a, min_breaks = walker.violated[draw_index(energy, stream, 3 * step)], padding
        for j in range(len(walker.positions)):
            min_breaks = min(min_breaks, as_int(break_counts[variables[a, j]]))
            prefetch_element(walker.clauses, walker.starts[np.uint32(2 * variables[a, j])])
        is_random_flip = (min_breaks > 0) & (draw_uniform(stream, 3 * step + 1) < noise)
        max_breaks = padding - 1 if is_random_flip else min_breaks
        candidate_count = 0
        for j in range(len(walker.positions)):
            candidates[np.uint32(candidate_count)] = variables[a, j]
            candidate_count += break_counts[variables[a, j]] <= max_breaks
        energy = flip_variable(walker, candidates[draw_index(candidate_count, stream, 3 * step + 2)], energy)
        step += 1
    return step, energy
