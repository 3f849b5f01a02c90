"""Reference implementations of pure literal elimination and PULP, on clauses of DIMACS numbers."""

from randsat_ray.instances.propagation.pure_literals import NEVER


def compute_reference_rounds(clauses):
    rounds, remaining, current_round = [NEVER] * len(clauses), set(range(len(clauses))), 1
    while True:
        present = {literal for a in remaining for literal in clauses[a]}
        removed = {a for a in remaining if any(-literal not in present for literal in clauses[a])}
        if not removed:
            return rounds
        for a in removed:
            rounds[a] = current_round
        remaining, current_round = remaining - removed, current_round + 1


def compute_reference_height(clauses, literal):
    kept = [clause for clause in clauses if literal not in clause]
    rounds = compute_reference_rounds(
        [[member for member in clause if member != -literal] for clause in kept]
    )
    return max(
        (clause_round for clause_round, clause in zip(rounds, kept, strict=True) if -literal in clause),
        default=0,
    )


def compute_reference_closure(clauses, initial_literals):
    """Return the closure, or None for a contradiction."""
    distances, reached = {}, {abs(literal) for literal in initial_literals}
    for distance in range(len(clauses)):
        adjacent = [a for a, clause in enumerate(clauses) if reached & set(map(abs, clause))]
        distances = dict.fromkeys(adjacent, distance) | distances
        reached |= {abs(literal) for a in adjacent for literal in clauses[a]}
    closure = set(initial_literals)
    while not closure & (false_literals := {-literal for literal in closure}):
        unsatisfied = [
            a
            for a, clause in enumerate(clauses)
            if false_literals & set(clause) and not closure & set(clause)
        ]
        if not unsatisfied:
            return closure
        free = set(clauses[min(unsatisfied, key=distances.get)]) - false_literals
        if not free:
            break
        closure.add(min(free, key=lambda literal: (compute_reference_height(clauses, literal), abs(literal))))
    return None
