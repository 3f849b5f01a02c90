from pydantic import Field

from randsat_ray.declaration import PUBLISHED, Curves, Experiment, Location, Parameters, Published, Values
from randsat_ray.theory.sat import bounds, pure_literal, survey, uniqueness


def _declare_threshold(description: str, subscript: str, published: Published | None = None) -> Location:
    return Location(description, axis="d", label=rf"$d_\mathrm{{{subscript}}}$", published=published)


thresholds = Experiment(
    "sat.thresholds",
    "The phase transitions of random k-SAT and the proved bounds on them, as mean degrees. "
    "For k >= 3, d_uniq is a numerical estimate and d_sat a prediction.",
    quantities={
        "d_giant": _declare_threshold("above it, the formula has a giant component", "giant"),
        "d_ms": _declare_threshold("below it, Montanari and Shah's bound gives Gibbs uniqueness", "MS"),
        "d_con": _declare_threshold("below it, a contraction argument gives Gibbs uniqueness", "con"),
        "d_uniq": _declare_threshold("above it, a distant boundary can bias a variable's marginal", "uniq"),
        "d_pure": _declare_threshold("above it, pure literal elimination leaves a core", "pure"),
        "d_unit_clause": _declare_threshold("above it, the unit clause algorithm fails", "UC"),
        "d_shortest_clause": _declare_threshold(
            "below it, the shortest clause algorithm succeeds (k >= 4)", "SC"
        ),
        "d_second_moment": _declare_threshold(
            "below it, the second moment method proves satisfiability (k >= 3)", "2nd"
        ),
        "d_sat": _declare_threshold(
            "above it, the formula has no solution", "sat", PUBLISHED["sat"]["satisfiability"]
        ),
        "d_kirousis": _declare_threshold(
            "above it, the expected number of locally maximal solutions vanishes", "Kir"
        ),
        "d_first_moment": _declare_threshold("above it, the expected number of solutions vanishes", "1st"),
    },
    figures=[
        Curves(x="k", y=["d_giant", "d_ms", "d_con", "d_uniq", "d_pure"], name="uniqueness", label="$d$"),
        Curves(
            x="k",
            y=[
                "d_unit_clause",
                "d_shortest_clause",
                "d_second_moment",
                "d_sat",
                "d_kirousis",
                "d_first_moment",
            ],
            name="satisfiability",
            over="k",
            label=r"$\alpha = d/k$",
        ),
    ],
    example={"k": [2, 3, 4]},
)


class ThresholdParameters(Parameters):
    k: int = Field(ge=2, le=min(uniqueness.MAX_K, survey.MAX_K), description="clause length")

    def memory(self) -> float:
        return 250e6


@thresholds.theory(version=1)
def compute_thresholds(point: ThresholdParameters) -> Values:
    k = point.k
    return {
        "d_giant": bounds.compute_d_giant(k),
        "d_ms": bounds.compute_d_ms(k),
        "d_con": bounds.compute_d_con(k),
        "d_uniq": uniqueness.find_onset(k).d,
        "d_pure": pure_literal.compute_d_pure(k),
        "d_unit_clause": bounds.compute_d_unit_clause(k),
        "d_shortest_clause": bounds.compute_d_shortest_clause(k),
        "d_second_moment": bounds.compute_d_second_moment(k),
        "d_sat": survey.compute_d_sat(k),
        "d_kirousis": bounds.compute_d_kirousis(k),
        "d_first_moment": bounds.compute_d_first_moment(k),
    }
