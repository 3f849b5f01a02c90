"""Parameters of the XORSAT experiments."""

from typing import ClassVar

from pydantic import Field

from randsat_ray.declaration import Parameters


class XorsatClauseLength(Parameters):
    is_xor: ClassVar[bool] = True

    k: int = Field(ge=3, le=64, description="clause length")


class XorsatParameters(XorsatClauseLength):
    d: float = Field(ge=0, le=1e4, description="mean degree")


class DecimatedXorsatParameters(XorsatParameters):
    theta: float = Field(ge=0, le=1, description="fraction of the variables that are fixed")
