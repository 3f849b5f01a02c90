"""Parameters of guided decimation, for `sat.bpgd` and `sat.decimation`."""

from typing import Literal, Self

from pydantic import Field

from randsat_ray.declaration import Formulas, Keys
from randsat_ray.declaration.settings import Scalar
from randsat_ray.experiments._counting import estimate_counting_memory, estimate_counting_work
from randsat_ray.instances.counting import DEFAULT_BUDGET
from randsat_ray.instances.message_passing.block_schedule import DEFAULT_MAX_ITERATIONS
from randsat_ray.instances.message_passing.guided_decimation import (
    BeliefDecimation,
    Decimation,
    ExactDecimation,
)

MAX_K = 16  # a message is about 1 - 2^(1-k), in single precision
GUIDE_DEFAULTS: dict[str, dict[str, Scalar]] = {
    "bp": {"damping": 0.0, "sweeps": DEFAULT_MAX_ITERATIONS},
    "oracle": {"budget": DEFAULT_BUDGET},
}


class GuidedDecimationFormulas(Formulas):
    k: int = Field(ge=2, le=MAX_K, description="clause length")
    guide: Literal["bp", "oracle"] = Field(
        "bp", description="marginals from Belief Propagation, or exact ones for small n"
    )
    damping: float | None = Field(
        None,
        ge=0,
        le=0.9,
        description="for bp: weight of a message's previous value in its update; by default 0",
    )
    sweeps: int | None = Field(
        None, ge=1, le=10**6, description="for bp: maximum iterations per decimation step; by default 1000"
    )
    budget: int | None = Field(
        None,
        ge=0,
        le=10**15,
        description="for oracle: step limit of an exact count, after which it is undecided",
    )

    @classmethod
    def resolved(cls, values: dict[str, Scalar | None]) -> dict[str, Scalar | None]:
        return cls.apply_option_defaults(values, GUIDE_DEFAULTS[str(values["guide"])])

    def create_decimation(self, keys: Keys) -> Decimation:
        """Return a decimation run, before its first step, on the formula that `keys` selects."""
        formula, uniform_draws = self.formula(keys), keys.generator().random(self.n)
        if self.guide == "oracle":
            return ExactDecimation(formula, uniform_draws, self.budget or 0)
        return BeliefDecimation(formula, uniform_draws, self.damping or 0.0, self.sweeps or 0)

    def memory(self) -> float:
        m = self.max_clause_count
        counting_memory = estimate_counting_memory(self) if self.guide == "oracle" else 0
        return 70 * self.n + (40 + 60 * self.k) * m + counting_memory + 1e6

    def work(self) -> float:
        """Assume full BP iterations at every decimation step. Large formulas at low d need less."""
        if self.guide == "oracle":
            return self.n * estimate_counting_work(self, self.budget or 0) / 4
        return 1e5 + 10 * self.n * self.n * (1 + self.d)

    def scale_down(self) -> Self | None:
        return self.model_copy(update={"n": self.n // 3}) if self.n >= 1000 else None
