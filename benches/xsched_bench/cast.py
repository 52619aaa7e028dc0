"""The programs that share a device in a scene, and what each is owed there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .results import Target

SHORT_REQUEST_US = 5000
"""A request with more work than this is a job's step, whose latency matters to nobody."""
RESTLESS_PAUSE_US = 100
"""A load that pauses no longer than this wants all of the device that it can get."""

P99_FACTOR, P99_FLOOR_MS = 1.5, 10
"""A short request's p99 may be this many times that with no scheduler, or the floor if that is more."""
KEPT_INSIDE, KEPT_OUTSIDE = 0.9, 0.8
"""What a restless member and a restless outsider must keep of the part that they are owed."""


@dataclass(frozen=True)
class Load:
    """Requests of `kernels` kernels with one wait at the end, each after a pause of `pause_us` on average."""

    name: str
    kernels: int = 0
    kernel_us: int = 0
    pause_us: int = 0
    periodic: bool = False
    """Whether requests arrive by the clock, `pause_us` apart."""

    @property
    def work_us(self) -> int:
        return self.kernels * self.kernel_us

    @property
    def is_busy(self) -> bool:
        return self.kernels > 0

    @property
    def is_short(self) -> bool:
        return self.is_busy and self.work_us <= SHORT_REQUEST_US

    @property
    def is_restless(self) -> bool:
        return self.is_busy and self.pause_us <= RESTLESS_PAUSE_US

    @property
    def part_alone(self) -> float:
        return self.work_us / (self.pause_us if self.periodic else self.pause_us + self.work_us)


@dataclass(frozen=True)
class Member:
    """One process. Its last three fields are its targets on an H200 at level 3."""

    load: Load
    priority: int = 0
    domain: str | None = "a"
    """An outsider has none, and runs without the preload in every arm."""
    policy: str | None = None
    share: int | None = None
    cap: int | None = None
    p99_ms: float | None = None
    longest_ms: float | None = None
    part: float | None = None

    @property
    def settings(self) -> tuple[tuple[str, str], ...]:
        given = {"XSCHED_POLICY": self.policy, "XSCHED_SHARE": self.share, "XSCHED_CAP": self.cap}
        return tuple((key, str(value)) for key, value in given.items() if value is not None)

    @property
    def kind(self) -> str:
        return "outside_" * (self.domain is None) + "top_" * (self.priority > 0) + self.load.name


class Cast:
    """The members of a scene by name. A figure's name starts with its member's."""

    def __init__(self, members: Sequence[Member]) -> None:
        kinds = [member.kind for member in members]
        self.members = {
            kind + str(kinds[:index].count(kind) + 1) * (kinds.count(kind) > 1): members[index]
            for index, kind in enumerate(kinds)
        }
        self.busy = {name: member for name, member in self.members.items() if member.load.is_busy}

    def absolute_targets(self) -> tuple[Target, ...]:
        targets = []
        for name, member in self.busy.items():
            upper = {"p99_ms": member.p99_ms, "longest_ms": member.longest_ms}
            targets += [Target(f"{name}_{figure}", "<=", bound) for figure, bound in upper.items() if bound]
            targets += [Target(f"{name}_part", ">=", member.part)] if member.part else []
        return tuple(targets)

    def relative_targets(self) -> tuple[Target, ...]:
        """Whoever has nobody busy above them is no worse off than with no scheduler."""
        targets = []
        for name, member in self._unoutranked().items():
            if member.load.is_short:
                targets.append(Target(f"{name}_p99_of_allowed", "<=", 1))
            if member.load.is_restless:
                targets.append(
                    Target(f"{name}_of_owed", ">=", KEPT_INSIDE if member.domain else KEPT_OUTSIDE)
                )
        return tuple(targets)

    def relative_figures(self, figures: Mapping[str, float], none: Mapping[str, float]) -> dict[str, float]:
        """The figures of `relative_targets`, from an arm's own and those with no scheduler."""
        relative = {}
        for name, member in self._unoutranked().items():
            if member.load.is_short:
                allowed = max(P99_FACTOR * none[f"{name}_p99_ms"], P99_FLOOR_MS)
                relative[f"{name}_p99_of_allowed"] = figures[f"{name}_p99_ms"] / allowed
            if member.load.is_restless:
                owed = min(none[f"{name}_part"], self._fair_part(name, none))
                relative[f"{name}_of_owed"] = figures[f"{name}_part"] / owed if owed > 0 else 1.0
        return relative

    def _rivals(self, name: str) -> dict[str, Member]:
        """The busy members of this one's domain, itself included. An outsider is by itself."""
        domain = self.busy[name].domain
        return {
            other: m for other, m in self.busy.items() if other == name or (domain and m.domain == domain)
        }

    def _unoutranked(self) -> dict[str, Member]:
        return {
            name: member
            for name, member in self.busy.items()
            if all(rival.priority <= member.priority for rival in self._rivals(name).values())
        }

    def _fair_part(self, name: str, none: Mapping[str, float]) -> float:
        """Of what equals get together with no scheduler, those that rest take all they want.

        The restless ones split the remainder by their shares.
        """
        member = self.busy[name]
        equals = {other: m for other, m in self._rivals(name).items() if m.priority == member.priority}
        together = sum(none[f"{other}_part"] for other in equals)
        remainder = together - sum(m.load.part_alone for m in equals.values() if not m.load.is_restless)
        shares = sum(m.share or 1 for m in equals.values() if m.load.is_restless)
        return min(remainder * (member.share or 1) / shares, together * (member.cap or 100) / 100)
