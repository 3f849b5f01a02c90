"""The set of points at which a quantity means what its name says."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from randsat_ray.declaration.parameters import Formulas, Parameters
from randsat_ray.ensembles.uniform import UNIFORM

# The errors that a bug in a user's callback raises, such as the predicate of a domain.
CALLBACK_ERRORS = (ArithmeticError, AttributeError, LookupError, NameError, TypeError)


@dataclass(frozen=True)
class Domain:
    """Outside its domain a quantity has no value, and the status `out_of_domain`.

    Args:
        condition: Completes the sentence "It holds only ...", as "below the condensation threshold" does.
        contains: Takes the `Parameters` of a point. The driver calls it often, so it must be cheap.
        alternative: A sentence that says what to use outside the domain.
        boundary: The label with which figures mark the transition at which the domain ends.
        methods: The methods to which the domain applies; by default all.
        any_ensemble: Whether `contains` is valid for every ensemble. Otherwise it describes the uniform one,
            and all points of other ensembles are outside the domain.
    """

    condition: str
    contains: Callable[[Any], bool]
    _: KW_ONLY
    alternative: str = "Choose a point that meets this condition."
    boundary: str = "end of domain"
    methods: Sequence[str] = ()
    any_ensemble: bool = False

    def applies_to(self, method_name: str) -> bool:
        return not self.methods or method_name in self.methods

    def is_known_at(self, point: Parameters) -> bool:
        """Return whether `contains` is valid for the ensemble of `point`."""
        return self.any_ensemble or not isinstance(point, Formulas) or point.get_ensemble() is UNIFORM

    def format_reason(self, quantity: str) -> str:
        return f"`{quantity}` holds only {self.condition}. {self.alternative}"

    def format_ensemble_reason(self, quantity: str, ensemble_name: str) -> str:
        return (
            f"`{quantity}` holds only {self.condition}, and that region is not known for "
            f'ensemble = "{ensemble_name}". {self.alternative}'
        )
