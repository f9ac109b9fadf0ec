"""A report's totals, and the few lines that the command prints."""

from dataclasses import dataclass

from milliflow.outputs.report import clock
from milliflow.outputs.report.spans import ALREADY_DOWN, NO_POSTURE, Span, SpanStore, Total

NOTICES = {"bed_exit": "Bed exits", "inactive": "Inactivity"}

_LISTED = 5
_INCIDENTS = {
    "fall": "fall",
    "long_lie": "long lie with no fall seen",
    ALREADY_DOWN: "already down",
}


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
    incidents: int
    falls: int
    """The incidents less the long lies that began with no fall."""
    long_lies: int
    notices: dict[str, Total]
    outages: dict[str, Total]
    """By cause, which is empty for a gap."""
    blind: dict[str, Total]
    activities: dict[str, Total]
    postures: dict[str, Total]
    """These two add up people's time, so two people for a minute count as two minutes."""
    zones: dict[str, Total]
    """The time for which anyone was in each zone."""

    @classmethod
    def of(cls, store: SpanStore) -> "Summary":
        crowded = store.totals("crowded").get("")
        states, incidents = store.totals("room"), store.totals("incident")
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
            incidents=store.count("incident"),
            falls=sum(one.spans for one in incidents.values() if one.label != "long_lie"),
            long_lies=sum(one.long_lie for one in store.all("incident")),
            notices=store.totals("notice"),
            outages=store.totals("outage"),
            blind=store.totals("blind"),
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
    def blind_s(self) -> float:
        """Results that never have a posture were blind while the room was empty too."""
        if list(self.blind) == [NO_POSTURE] and not self.postures:
            return self.duration_s - self.outage_s
        return sum(total.duration_s for total in self.blind.values())

    @property
    def nobody_text(self) -> str:
        """For results with no visit."""
        if self.outages and 2 * self.outage_s >= self.duration_s:
            return "not known"
        return "nobody was seen" if self.outages or self.blind else "nobody came"

    @property
    def falls_text(self) -> str:
        """Never a plain "none" if a fall could have been missed."""
        if self.falls or not (self.blind or self.outages or self.incidents):
            return f"{self.falls:,}" if self.falls else "none"
        return "not known" if 2 * (self.blind_s + self.outage_s) >= self.duration_s else "none seen"

    @property
    def unseen_text(self) -> str:
        """For how long falls could not be seen, and why. Empty if they always could."""
        causes = [*self.blind.values(), *self.outages.values()]
        if len(self.blind) > 1:  # The pipeline takes a few frames to find its own reason.
            causes = [one for one in causes if one.label != NO_POSTURE]
        causes.sort(key=lambda one: -one.duration_s)
        reasons = [one.label or "there are no results" for one in causes[:3]]
        unseen, whole = map(clock.duration, (self.blind_s + self.outage_s, self.duration_s))
        more = f"; and {len(causes) - 3:,} more" * (len(causes) > 3)
        return f"for {unseen} of {whole}: {'; '.join(reasons)}{more}" if causes else ""

    @property
    def outages_text(self) -> str:
        count = sum(total.spans for total in self.outages.values())
        return counted(count, "fault or gap", "faults or gaps") if count else "no faults or gaps"

    def lines(self) -> list[str]:
        """Plain text, with at most a few names on a line."""
        people = self.nobody_text
        if self.visits:
            people = (
                f"{clock.duration(self.occupied_s)} in {counted(self.visits, 'visit')}, "
                f"up to {self.most_people}{'' if self.crowded_s is None else '+'} at once"
            )
        unseen = self.unseen_text
        rows = {
            "Period": f"{clock.duration(self.duration_s)}: {self.period}",
            "Occupied": people,
            "Activities": listed(self.activities, _LISTED, activities=True),
            "Zones": listed(self.zones, _LISTED),
            "Falls": self.falls_text + (unseen and f". They could not be seen {unseen}"),
            "Long lies": f"{self.long_lies:,}" if self.long_lies else "",
            **{
                name: f"{one.spans:,}"
                for key, name in NOTICES.items()
                if (one := self.notices.get(key))
            },
            "Sensor": self.outages_text
            + f", {clock.duration(self.outage_s)}" * bool(self.outages)
            + f", but blind to falls for {clock.duration(self.blind_s)}" * bool(self.blind),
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


def describe_incident(incident: Span) -> tuple[str, str, str, str]:
    """When it began, whose it was, how it ended, and what it was."""
    when, lasted = clock.moment(incident.start_s), clock.duration(incident.duration_s)
    what = _INCIDENTS[incident.label or ""] + ", long lie" * (
        incident.long_lie and incident.label != "long_lie"
    )
    if incident.confidence is not None:
        what += f", confidence {incident.confidence:.0%}"
    at_least = "at least " * (incident.label != "fall")
    outcome = f"Not seen to get up in the {lasted} that follow"
    if incident.cause in (None, "cleared"):
        outcome = f"{'Cleared by a user' if incident.cause else 'Got up'} after {at_least}{lasted}"
    before = "Before " * (incident.label == ALREADY_DOWN)
    return before + when, f"Person {incident.person}", outcome, what


def _printable(text: str) -> str:
    """A name in a stored file could hold a terminal's control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
