"""Count the solutions of a formula whose clauses all have two literals.

`twosat_reduction` reduces the formula to its kernel, `twosat_branching` splits each component of the kernel
into subproblems, and `twosat_tables` sums each subproblem.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.counting.budget import BudgetExceededError, StepBudget
from randsat_ray.instances.counting.twosat_branching import build_graph, iterate_subproblems
from randsat_ray.instances.counting.twosat_reduction import FloatRangeError, Network, reduce_formula
from randsat_ray.instances.counting.twosat_tables import MAX_MODULUS, sum_network
from randsat_ray.instances.propagation.components import label_components, split_components
from randsat_ray.instances.twosat_decision import is_satisfiable

_SMALL_KERNEL_VARIABLES = 100  # up to this size, summing the kernel is faster than `is_satisfiable`


def count_solutions(cnf: Cnf, budget: StepBudget) -> int:
    """Return Z. Raises BudgetExceededError only for a satisfiable formula."""
    if not is_satisfiable(cnf):
        return 0
    _, factors, kernel = reduce_formula(cnf, exact=True)
    component_sums = [_compute_exact_sum(component, budget) for component in _iterate_components(kernel)]
    return multiply_pairwise([*factors, *component_sums])


def compute_log_count(cnf: Cnf, budget: StepBudget) -> float:
    """Return ln Z, or -inf if Z = 0. Raises BudgetExceededError only for a satisfiable formula."""
    initial_steps = budget.remaining_steps
    try:
        return _compute_log_count_in_floats(cnf, budget)
    except FloatRangeError:
        budget.remaining_steps = initial_steps
        return compute_logarithm(count_solutions(cnf, budget))
    except BudgetExceededError:
        if is_satisfiable(cnf):
            raise
        return -math.inf


def multiply_pairwise(factors: Sequence[int]) -> int:
    """Return the product of `factors` by a balanced tree, since a sequential product takes quadratic time."""
    while len(factors) > 2:
        factors = [math.prod(factors[i : i + 2]) for i in range(0, len(factors), 2)]
    return math.prod(factors)


def compute_logarithm(solution_count: int) -> float:
    """Return ln(solution_count), or -inf for 0."""
    return math.log(solution_count) if solution_count else -math.inf


def _compute_log_count_in_floats(cnf: Cnf, budget: StepBudget) -> float:
    exponent, factors, kernel = reduce_formula(cnf, exact=False)
    is_large = kernel is not None and len(kernel.literal_weights) > 2 * _SMALL_KERNEL_VARIABLES
    if not factors.all() or (is_large and not is_satisfiable(cnf)):
        return -math.inf
    logarithms = [_compute_log_sum(component, budget) for component in _iterate_components(kernel)]
    return math.fsum([exponent * math.log(2), np.log(factors).sum(), *logarithms])


def _iterate_components(network: Network | None) -> Iterator[Network]:
    if network is None:
        return
    graph = build_graph(network)
    literal_weights = network.literal_weights.reshape(-1, 2)
    edge_weights = network.edge_weights.reshape(-1, 4)
    for subgraph, variables, edges in split_components(graph, label_components(graph)):
        endpoints = (subgraph.literals >> 1).astype(np.int32)
        yield Network(endpoints, literal_weights[variables].ravel(), edge_weights[edges].ravel())


def _compute_log_sum(network: Network, budget: StepBudget) -> float:
    literal_weights = network.literal_weights.reshape(-1, 2)
    edge_weights = network.edge_weights.reshape(-1, 4)
    variable_exponents = np.frexp(literal_weights.max(axis=1, keepdims=True))[1]
    edge_exponents = np.frexp(edge_weights.max(axis=1, keepdims=True))[1]
    scaled = Network(
        network.endpoints,
        np.ldexp(literal_weights, -variable_exponents).ravel(),
        np.ldexp(edge_weights, -edge_exponents).ravel(),
    )
    subproblems = iterate_subproblems(scaled, budget)
    total = sum(sum_network(scaled, is_true, order, 0.0) for is_true, order in subproblems)
    # No scaled weight exceeds 1, so a term that underflowed could have grown by a factor of at most 2^n.
    if not (0 < total < math.inf and math.log2(total) > len(literal_weights) - 960):
        raise FloatRangeError
    mantissa, exponent = math.frexp(total)
    scale_exponent = int(variable_exponents.sum() + edge_exponents.sum())
    return math.log(2 * mantissa) + (exponent - 1 + scale_exponent) * math.log(2)


def _compute_exact_sum(network: Network, budget: StepBudget) -> int:
    """Sum modulo pairwise coprime moduli, and recover the integer by the Chinese remainder theorem."""
    endpoints, literal_weights, edge_weights = network
    # The search is cheap relative to one sum per modulus, so check the budget with a dry run first.
    replay_budget = StepBudget(budget.remaining_steps)
    for _ in iterate_subproblems(network, budget):
        pass
    upper_bound = multiply_pairwise(
        [*literal_weights.reshape(-1, 2).sum(axis=1), *edge_weights.reshape(-1, 4).max(axis=1)]
    )
    modular_networks = {
        modulus: Network(
            endpoints, (literal_weights % modulus).astype(float), (edge_weights % modulus).astype(float)
        )
        for modulus in _generate_moduli(upper_bound)
    }
    residues = dict.fromkeys(modular_networks, 0)
    for is_true, order in iterate_subproblems(network, replay_budget):
        for modulus, modular_network in modular_networks.items():
            residues[modulus] += int(sum_network(modular_network, is_true, order, float(modulus)))
    total, modulus_product = 0, 1
    for modulus, residue in residues.items():
        total += modulus_product * ((residue - total) * pow(modulus_product, -1, modulus) % modulus)
        modulus_product *= modulus
    return total


def _generate_moduli(upper_bound: int) -> Iterator[int]:
    """Yield pairwise coprime moduli below MAX_MODULUS until their product exceeds `upper_bound`."""
    modulus, modulus_product = MAX_MODULUS, 1
    while modulus_product <= upper_bound:
        modulus -= 1
        if math.gcd(modulus, modulus_product) == 1:
            modulus_product *= modulus
            yield modulus
