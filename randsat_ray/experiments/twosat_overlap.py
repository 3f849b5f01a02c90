import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from randsat_ray.declaration import Curves, Experiment, HeatMap, Keys, Mean, Parameters, Reading, Values
from randsat_ray.experiments._equivalences import compute_bp_marginals
from randsat_ray.experiments._histograms import MARGINAL_BIN_COUNT, GridHistogram
from randsat_ray.experiments._twosat import (
    NO_FIXED_POINT,
    SATISFIABLE_PHASE,
    TwosatFormulas,
    TwosatPopulation,
    TwosatTheoryParameters,
    estimate_population_bias,
)
from randsat_ray.instances import beliefs
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.counting import twosat_pairs
from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.propagation import pruning
from randsat_ray.kernels.random import create_generator
from randsat_ray.population.models import twosat_pairs as dynamics
from randsat_ray.rounding import round_half_up
from randsat_ray.theory.twosat import fluctuations as evolution

overlap = Experiment(
    "twosat.overlap",
    "The overlap of two random 2-SAT formulas that have a fraction t of their clauses in common. "
    "The limit is proved for d < 2. On formulas, only satisfiable pairs count.",
    quantities={
        "overlap": Mean(
            "mean product of the changes in the two ln Z from a new clause; on formulas, by BP's marginals",
            label="overlap",
            between=(0, math.inf),
            domain=SATISFIABLE_PHASE,
        ),
        "correlation": Mean(
            "Pearson's correlation of a variable's two marginals; on formulas, of BP's",
            label="correlation",
            between=(-1, 1),
            domain=SATISFIABLE_PHASE,
        ),
        "marginals": GridHistogram(
            "the probabilities that a variable is true in the two formulas; on formulas, BP's",
            bins=MARGINAL_BIN_COUNT,
            between=(0, 1),
            label="marginal",
            joint=True,
            grid_error=2e-3,
            domain=SATISFIABLE_PHASE,
        ),
    },
    figures=[Curves(x="t", y="overlap"), Curves(x="t", y="correlation"), HeatMap(x="d", y="t")],
    example={"d": 0.9, "t": [0.1, 0.5, 0.9], "n": 10000, "samples": 8},
)

_NO_FIXED_POINT_VALUES: Values = {
    "overlap": NO_FIXED_POINT,
    "correlation": NO_FIXED_POINT,
    "marginals": NO_FIXED_POINT._replace(value=np.zeros((MARGINAL_BIN_COUNT, MARGINAL_BIN_COUNT))),
}


class PairParameters(Parameters):
    t: float = Field(ge=0, le=1, description="fraction of the clauses common to the two formulas")


class PairTheoryParameters(PairParameters, TwosatTheoryParameters):
    pass


class PairPopulation(PairParameters, TwosatPopulation):
    pass


class FormulaPair(PairParameters, TwosatFormulas):
    def draw_all_formulas(self, keys: Keys) -> list[Formula]:
        m = self.draw_clause_counts(keys).item()
        if self.clauses == "fixed":
            common_count = round_half_up(self.t, m)
            return twosat_pairs.draw_formula_pair(self.n, m, common_count, m - common_count, keys.formula)
        # Thinning gives three independent Poisson counts: the common clauses, and each formula's own.
        generator = create_generator(keys.formula)
        common_count = int(generator.binomial(m, self.t))
        private_count = int(generator.poisson((1 - self.t) * self.d * self.n / 2))
        return twosat_pairs.draw_formula_pair(self.n, m, common_count, private_count, keys.formula)

    def memory(self) -> float:
        m = self.max_clause_count
        return beliefs.estimate_memory(self.n, 2 * m) + 150 * self.n + 150 * m + 1e6


@overlap.theory(version=1)
def run_density_evolution(point: PairTheoryParameters) -> Values:
    result = evolution.compute_overlap(point.d, point.t, MARGINAL_BIN_COUNT)
    if result is None:
        return _NO_FIXED_POINT_VALUES
    return result._asdict() | {"marginals": Reading(result.marginals, converged=result.overlap.converged)}


@overlap.population(version=1, least_error=estimate_population_bias)
def run_population_dynamics(point: PairPopulation, keys: Keys) -> Values:
    if point.d >= 2:
        return _NO_FIXED_POINT_VALUES
    result = dynamics.estimate_overlap(point.d, point.t, point.population_size, point.iterations, keys.other)
    return _build_readings(result.overlap, result.correlation, result.marginals, result.converged)


@overlap.instances(version=2, samples=100)
def measure_formula_pair(point: FormulaPair, keys: Keys) -> Values:
    marginals, converged = np.empty((2, point.n)), True
    for row, formula in zip(marginals, point.draw_all_formulas(keys), strict=True):
        original_cnf = from_formula(formula)
        conflicts = pruning.find_conflicts(original_cnf)
        cnf = point.preprocess_formula(original_cnf, conflicts, for_beliefs=True)
        if cnf is None:
            return dict.fromkeys(overlap.quantities)
        row[:], has_converged = compute_bp_marginals(cnf)
        converged = converged and has_converged
    return _build_readings(
        twosat_pairs.compute_overlap(marginals),
        twosat_pairs.compute_correlation(marginals),
        marginals,
        converged,
    )


def _build_readings(
    overlap_value: float, correlation: float | None, marginals: NDArray[Any], converged: bool
) -> Values:
    return {
        "overlap": Reading(overlap_value, converged=converged),
        "correlation": None if correlation is None else Reading(correlation, converged=converged),
        "marginals": Reading(_compute_joint_histogram(marginals), converged=converged),
    }


def _compute_joint_histogram(marginals: NDArray[Any]) -> NDArray[np.float64]:
    """Bin `marginals` of shape (2, n), symmetrised under exchange of the formulas and of true and false."""
    bin_count = MARGINAL_BIN_COUNT
    row_indices, column_indices = np.minimum((marginals * bin_count).astype(np.int16), bin_count - 1)
    flat_counts = np.bincount(row_indices * bin_count + column_indices, minlength=bin_count**2)
    counts = flat_counts.reshape(bin_count, bin_count)
    counts = counts + counts.T
    return np.asarray((counts + counts[::-1, ::-1]) / (4 * len(row_indices)))
