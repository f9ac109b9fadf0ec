"""A report's totals, and the few lines that the command prints."""

from dataclasses import dataclass

from milliflow.outputs.report import clock
from milliflow.outputs.report.spans import Span, SpanStore, Total

_LISTED = 5


@dataclass(frozen=True)
class Summary:
    first_s: float
    last_s: float
    runs: int
    state_s: dict[str, float]
    """The time in each state of the room: `active`, `still`, `empty`, `fault` and `gap`."""
    most_people: int
    crowded_s: float | None
    """None if the room never seemed to hold more people than were listed."""
    visits: int
    falls: int
    outages: int
    activities: dict[str, Total]
    postures: dict[str, Total]
    """These two add up people's time, so two people for a minute count as two minutes."""
    zones: dict[str, Total]
    """The time for which anyone was in each zone."""

    @classmethod
    def of(cls, store: SpanStore) -> "Summary":
        crowded = store.totals("crowded").get("")
        states = store.totals("room")
        return cls(
            first_s=next(store.all("run")).start_s,
            last_s=store.latest("run", 1)[0].end_s,
            runs=store.count("run"),
            state_s={
                state: states[state].duration_s if state in states else 0.0
                for state in ("active", "still", "empty", "fault", "gap")
            },
            most_people=max(map(int, store.totals("count")), default=0),
            crowded_s=crowded.duration_s if crowded else None,
            visits=store.count("visit"),
            falls=store.count("fall"),
            outages=store.count("outage"),
            activities=store.totals("activity"),
            postures=store.totals("posture"),
            zones=store.totals("occupied"),
        )

    @property
    def period(self) -> str:
        if self.runs > 1 and not (clock.is_dated(self.first_s) or clock.is_dated(self.last_s)):
            return f"{self.runs:,} parts, each on its own clock"
        text = clock.period(self.first_s, self.last_s)
        return text + (f", with {counted(self.runs - 1, 'clock reset')}" if self.runs > 1 else "")

    @property
    def duration_s(self) -> float:
        return sum(self.state_s.values())

    @property
    def occupied_s(self) -> float:
        return self.state_s["active"] + self.state_s["still"]

    @property
    def outage_s(self) -> float:
        return self.state_s["fault"] + self.state_s["gap"]

    @property
    def repetitions(self) -> int:
        return sum(total.repetitions or 0 for total in self.activities.values())

    @property
    def knows_falls(self) -> bool:
        """Results with no posture come from a source or a model that cannot report a fall."""
        return bool(self.falls or self.postures or not self.visits)

    def lines(self) -> list[str]:
        """Plain text, with at most a few names on a line."""
        people = "nobody"
        if self.visits:
            people = (
                f"{clock.duration(self.occupied_s)} in {counted(self.visits, 'visit')}, "
                f"up to {self.most_people}{'' if self.crowded_s is None else '+'} at once"
            )
        outages = f"{counted(self.outages, 'fault or gap', 'faults or gaps')}, "
        rows = {
            "Period": f"{clock.duration(self.duration_s)}: {self.period}",
            "Occupied": people,
            "Activities": listed(self.activities, _LISTED, activities=True),
            "Zones": listed(self.zones, _LISTED),
            "Falls": str(self.falls or "none") if self.knows_falls else "not known: no posture",
            "Sensor": outages + clock.duration(self.outage_s)
            if self.outages
            else "no faults or gaps",
        }
        return [_printable(f"{name:12}{text}") for name, text in rows.items() if text]


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def activity_name(label: str) -> str:
    return label.replace("_", " ")


def listed(totals: dict[str, Total], most: int, *, activities: bool = False) -> str:
    """`squat 40 s (12 repetitions), walk 9.5 s and 3 more`."""
    items = []
    for total in list(totals.values())[:most]:
        name = activity_name(total.label) if activities else total.label
        count = f" ({counted(total.repetitions, 'repetition')})" if total.repetitions else ""
        items.append(f"{name} {clock.duration(total.duration_s)}{count}")
    return ", ".join(items) + (f" and {len(totals) - most} more" if len(totals) > most else "")


def fall_outcome(fall: Span) -> str:
    lasted = clock.duration(fall.duration_s)
    if fall.cause is None:
        return f"Got up after {lasted}"
    if fall.cause == "cleared":
        return f"Cleared by a user after {lasted}"
    return f"Not seen to get up in the {lasted} that follow"


def _printable(text: str) -> str:
    """A name in a stored file could hold a terminal's control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
