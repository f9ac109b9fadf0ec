"""The part of a result that a report reads. It comes from a `Result` or from a stored line."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from milliflow.results import Result, State

_Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Lenient(BaseModel):
    """Ignores unknown keys, so that the results of any release can be read."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, from_attributes=True)


class PersonSnapshot(_Lenient):
    id: _Count
    position: tuple[_Coordinate, _Coordinate, _Coordinate]
    state: str = "active"
    posture: str | None = None
    activity: str | None = None
    repetitions: _Count | None = None
    zones: tuple[str, ...] = ()


class EventSnapshot(_Lenient):
    """The fields are the columns of `events.csv`, in order."""

    time_s: float
    type: str
    person: _Count | None = None
    zone: str | None = None
    activity: str | None = None
    repetitions: _Count | None = None
    confidence: float | None = None
    cause: str | None = None
    id: _Count | None = None
    ends: _Count | None = None


class Snapshot(_Lenient):
    version: int = Field(alias="schema", le=Result.schema)
    time_s: Annotated[float, Field(ge=-1e15, le=1e15)]
    dt_s: float | None = None
    state: State
    cause: str | None = None
    people: tuple[PersonSnapshot, ...]
    events: tuple[EventSnapshot, ...] = ()
    fallen: tuple[_Count, ...] = ()
    long_lie: tuple[_Count, ...] = ()
    blind: str | None = None
    crowded: bool = False
    rate_assumed: bool = False
