"""An experiment declares named quantities, and each of its methods computes them."""

import contextlib
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from randsat_ray.declaration.domains import CALLBACK_ERRORS, Domain
from randsat_ray.declaration.figures import Figure, HeatMap
from randsat_ray.declaration.parameters import Formulas, Parameters
from randsat_ray.declaration.quantities import Bin, Deviations, Estimate, Histogram, Mean, Moment
from randsat_ray.declaration.readings import Records, build_record_dtype
from randsat_ray.declaration.schema import ParameterSchema
from randsat_ray.declaration.settings import Setting
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.statistics.estimators import (
    Interval,
    add_independent_error,
    clip_interval,
    widen_for_equal_samples,
)

RESERVED_KEYS = {
    *("experiment", "method", "cases", "samples", "until", "alpha", "seed"),
    *("name", "quantity", "level", "find", "stderr", "max_samples", "exponent", "compare"),
}
AXIS_TYPES = {"k": int, "d": float, "theta": float, "t": float, "n": int}


@dataclass(eq=False)
class Experiment:
    name: str
    summary: str
    _: KW_ONLY
    quantities: Mapping[str, Mean | Histogram]
    figures: Sequence[Figure] = ()
    example: Mapping[str, object] = field(default_factory=dict)  # the keys of the starter sweep
    methods: dict[str, Method] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        quantities = self.quantities
        for figure in self.figures:
            for name in () if isinstance(figure, HeatMap) else figure.quantities:
                if name not in quantities:
                    raise InputError(
                        f"a figure names no quantity '{name}'. {suggest_choice(name, quantities)}"
                    )

    def theory[Function: Callable[..., Any]](
        self, *, version: int, **traits: Any
    ) -> Callable[[Function], Function]:
        """Declare `function(point)`, which uses no randomness. `traits` are fields of Method."""
        return self._make_decorator("theory", version, traits)

    def population[Function: Callable[..., Any]](
        self, *, version: int, samples: int = 16, **traits: Any
    ) -> Callable[[Function], Function]:
        """Declare `function(point, keys)`, whose sample is one run of population dynamics."""
        return self._make_decorator("population", version, {"samples": samples, **traits})

    def instances[Function: Callable[..., Any]](
        self, *, version: int, samples: int = 1000, **traits: Any
    ) -> Callable[[Function], Function]:
        """Declare `function(point, keys)`, whose sample is one random formula."""
        return self._make_decorator("instances", version, {"samples": samples, **traits})

    def _make_decorator[Function: Callable[..., Any]](
        self, name: str, version: int, traits: dict[str, Any]
    ) -> Callable[[Function], Function]:
        def register_function(function: Function) -> Function:
            self.methods[name] = Method(self, name, version, function, **traits)
            return function

        return register_function


@dataclass(eq=False)
class Method:
    experiment: Experiment
    name: str
    version: int  # raise it whenever the numbers change
    function: Callable[..., Any]
    samples: int = 1  # the default for a study
    without: Sequence[str] = ()  # quantities of the experiment that this method does not give
    batched: bool = False  # the function takes the keys of many samples, and returns arrays
    curve: str | None = None  # the function takes a list of points along this axis, and returns a list
    # An error that all samples share, such as rounding or bias; or a function of (point, quantity, value).
    least_error: float | Callable[[Any, str, float], float] = 0

    def __post_init__(self) -> None:
        with prefix_errors(str(self)):
            self._check_parameters()
            self._check_quantities()

    def __str__(self) -> str:
        return f"{self.experiment.name} by {self.name}"

    @property
    def is_resumable(self) -> bool:
        """Whether a call computes one sample, which may then be suspended at a checkpoint."""
        return self.is_sampled and not self.batched

    @property
    def is_sampled(self) -> bool:
        return self.name != "theory"

    @cached_property
    def parameters(self) -> type[Parameters]:
        """The class with which the function's first argument is annotated."""
        first_argument = next(iter(inspect.signature(self.function).parameters), "")
        annotation = typing.get_type_hints(self.function).get(first_argument)
        model = next(iter(typing.get_args(annotation)), annotation)
        if not (isinstance(model, type) and issubclass(model, Parameters)):
            raise InputError("annotate the first argument with a subclass of Parameters")
        return model

    @cached_property
    def schema(self) -> ParameterSchema:
        return ParameterSchema(self.parameters)

    @property
    def settings(self) -> dict[str, Setting]:
        """The axes and options by key, including those of every solver and ensemble it accepts."""
        return self.schema.get_settings()

    @cached_property
    def scalar_quantities(self) -> dict[str, Mean]:
        return self._select_quantities(Mean)

    @cached_property
    def histograms(self) -> dict[str, Histogram]:
        return self._select_quantities(Histogram)

    @cached_property
    def record_dtype(self) -> np.dtype[np.void]:
        """The dtype of one sample's record."""
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(self.scalar_quantities, ())
        shapes |= {name: histogram.shape for name, histogram in self.histograms.items()}
        derived = self._moments.keys() | self._deviations.keys()
        derived |= {name for name in shapes if self.experiment.quantities[name].same_as}
        returned = {name: shape for name, shape in shapes.items() if name not in derived}
        return build_record_dtype(returned, with_error=not self.is_sampled)

    def get_domain(self, quantity: str) -> Domain | None:
        domain = self.experiment.quantities[quantity].domain
        return domain if domain and domain.applies_to(self.name) else None

    def find_domain_violation(self, quantity: str, point: Parameters) -> str | None:
        """Return why `point` is outside the domain of `quantity`, or None if it is inside."""
        domain = self.get_domain(quantity)
        if domain is None:
            return None
        if isinstance(point, Formulas) and not domain.is_known_at(point):
            return domain.format_ensemble_reason(quantity, point.get_ensemble().name)
        with _report_user_error(f"the domain of {quantity}"):
            return None if domain.contains(point) else domain.format_reason(quantity)

    def estimate_quantity(self, quantity: str, records: Records, point: Parameters) -> Estimate:
        """Estimate a scalar quantity from the records of `point`. Raise ValueError if they are invalid."""
        if reason := self.find_domain_violation(quantity, point):
            return Estimate(*Interval(), samples=0, undecided=0, reason=reason, in_domain=False)
        declared = self.scalar_quantities[quantity]
        if moment := self._moments.get(quantity):
            return clip_interval(moment.derive_estimate(records[moment.of]), *declared.between)
        with _report_user_error(f"the estimate of {quantity}"):
            estimate = declared.estimate_column(self.get_sample_column(quantity, records), point)
        shared_error = self.compute_shared_error(quantity, point, estimate.value)
        if estimate.stderr == 0 and self.is_sampled and estimate.ci_low == estimate.ci_high:
            # A rare formula differs by a short cycle, which involves about k variables.
            n = getattr(point, "n", None)
            estimate = widen_for_equal_samples(estimate, getattr(point, "k", 1) / n if n else 0, shared_error)
        elif shared_error and estimate.stderr:
            estimate = add_independent_error(estimate, shared_error)
        return clip_interval(estimate, *declared.between)

    def compute_shared_error(self, quantity: str, point: Parameters, value: float | None) -> float:
        """Return the error that all samples with this mean share. An exact 0 has none."""
        if not value:
            return 0
        with _report_user_error(f"the least error of {quantity}"):
            return (
                self.least_error(point, quantity, value) if callable(self.least_error) else self.least_error
            )

    def estimate_histogram(self, quantity: str, records: Records, point: Parameters) -> list[Bin]:
        declared = self.histograms[quantity]
        if deviations := self._deviations.get(quantity):
            bins = deviations.derive_bins(records[deviations.of])
        else:
            bins = declared.estimate_bins(records[declared.same_as or quantity])
        reason = self.find_domain_violation(quantity, point)
        return [cell._replace(reason=reason, in_domain=False) for cell in bins] if reason else bins

    def get_sample_column(self, quantity: str, records: Records) -> Records:
        """Return the column whose mean estimates a quantity."""
        if moment := self._moments.get(quantity):
            return moment.linearize_samples(records[moment.of])
        declared = self.scalar_quantities[quantity]
        return declared.combine(records) if declared.combine else records[declared.same_as or quantity]

    def _check_parameters(self) -> None:
        fields = self.schema.model.model_fields
        for key in RESERVED_KEYS & fields.keys():
            explanation = (
                "sweep files use it for d/k. For a clause density declare `k` and `d`, and sweeps can give "
                "`alpha` in place of `d`. For anything else choose another name, such as 'alpha_value'"
                if key == "alpha"
                else f"sweep files use that key themselves. Choose another name, such as '{key}_value'"
            )
            raise InputError(f"a parameter cannot be named '{key}', because {explanation}")
        for axis, axis_type in AXIS_TYPES.items():
            if axis in fields and fields[axis].annotation is not axis_type:
                raise InputError(f"the axis '{axis}' must be of type {axis_type.__name__}")
        for key in {*self.parameters.formula_parameters} - {*Parameters.formula_parameters, *fields}:
            raise InputError(f"formula_parameters names no parameter '{key}'. {suggest_choice(key, fields)}")
        if self.curve is not None and self.curve not in fields:
            hint = suggest_choice(self.curve, fields)
            raise InputError(f"the curve axis '{self.curve}' is not a parameter. {hint}")

    def _check_quantities(self) -> None:
        quantities = self.experiment.quantities
        for name, quantity in quantities.items():
            for reference in filter(None, (getattr(quantity, "of", ""), getattr(quantity, "guide", ""))):
                if not isinstance(quantities.get(reference), Mean):
                    hint = suggest_choice(reference, quantities)
                    raise InputError(f"'{name}' names no number '{reference}'. {hint}")
            source = quantity.same_as
            if source and name not in self.without and (source not in quantities or source in self.without):
                raise InputError(f"'{name}' is the same as '{source}', which the method does not give")

    @cached_property
    def _moments(self) -> dict[str, Moment]:
        return self._select_derived_quantities(Moment)

    @cached_property
    def _deviations(self) -> dict[str, Deviations]:
        return self._select_derived_quantities(Deviations)

    def _select_derived_quantities(self, quantity_type: type) -> dict[str, Any]:
        quantities = self._select_quantities(quantity_type).items()
        return {name: quantity for name, quantity in quantities if quantity.of in self.scalar_quantities}

    def _select_quantities(self, quantity_type: type) -> dict[str, Any]:
        declared = self.experiment.quantities.items()
        return {
            name: quantity
            for name, quantity in declared
            if isinstance(quantity, quantity_type) and name not in self.without
        }


@contextlib.contextmanager
def _report_user_error(callback_name: str) -> Iterator[None]:
    """Convert an error in a declared callback to the ValueError that fails only its point."""
    try:
        yield
    except CALLBACK_ERRORS as error:
        raise ValueError(f"{callback_name} raised {type(error).__name__}: {error}") from None
