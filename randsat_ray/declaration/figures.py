"""The figures that an experiment declares. Each is drawn if the sweep varies its axes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from randsat_ray.declaration.domains import Domain


@dataclass(frozen=True)
class Curves:
    """Some quantities against an axis."""

    x: str
    y: str | Sequence[str]
    _: KW_ONLY
    label: str = ""  # of the vertical axis, in matplotlib's mathtext
    times: float = 1  # a factor that converts units
    over: str = ""  # an axis to divide by, as k converts d to alpha
    name: str = ""  # in file names; by default that of the quantities

    @property
    def quantities(self) -> list[str]:
        return [self.y] if isinstance(self.y, str) else list(self.y)


@dataclass(frozen=True)
class HeatMap:
    """The plane in which each quantity is shown by colour."""

    x: str
    y: str
    _: KW_ONLY
    # An experiment whose theory locates transitions in y at each x. It is evaluated while drawing.
    boundaries: str = ""
    # The region outside it is hatched, and labelled with its `boundary`. By default it is the domain of the
    # PhaseDiagram of `boundaries`.
    domain: Domain | None = None


@dataclass(frozen=True)
class Region:
    """A phase. Regions with the same `tint` have one colour, so that hatching can show a second property."""

    name: str
    _: KW_ONLY
    tint: int
    hatched: bool = False


@dataclass(frozen=True)
class PhaseDiagram:
    """Locations against an axis, and the regions that they separate, both from the bottom up.

    Where there are no lines, the last region fills the height.
    """

    x: str
    lines: Sequence[str]
    regions: Sequence[Region]
    _: KW_ONLY
    # Outside it no line or phase is drawn: the region is hatched, and labelled with its `boundary`.
    domain: Domain | None = None

    def __post_init__(self) -> None:
        if len(self.regions) != len(self.lines) + 1:
            raise ValueError(
                f"{len(self.lines)} lines need {len(self.lines) + 1} regions, not {len(self.regions)}"
            )

    @property
    def quantities(self) -> list[str]:
        return list(self.lines)


Figure = Curves | HeatMap | PhaseDiagram
