"""What is known of one slap image, and its entry in labels.json."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import PurePosixPath
from typing import Any, Self

from slapline.fingers import Finger, Hand
from slapline.formats import limits
from slapline.geometry import Box, wrap
from slapline.positions import FINGERS
from slapline.results import InputError

SIDES = ("top", "right", "bottom", "left")
_TEXTS = ("subject", "age_group", "capture")


@dataclass(frozen=True, slots=True)
class Annotation:
    file: str
    """The image's path inside its folder, with forward slashes."""
    fingers: tuple[Finger, ...] = ()
    unboxed: frozenset[int] = frozenset()
    """Positions that are in the image but have no box."""
    subject: str | None = None
    age_group: str | None = None
    capture: str | None = None
    ppi: float | None = None
    """Overrides the resolution in the image file."""
    cut: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """By position, the sides of the box at which the image ends before the finger does."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InputError("bad_annotation", f"The annotation of {self.file} {problem}.")

    def _problem(self) -> str | None:
        path = PurePosixPath(self.file)
        if not path.parts or path.is_absolute() or ".." in path.parts:
            return "does not name a file inside its folder"
        if len(self.positions) < len(self.fingers) + len(self.unboxed):
            return "gives one finger position twice"
        if not self.positions <= set(FINGERS):
            return "has a finger position outside 1 to 10"
        if len({Hand.of(position) for position in self.positions}) > 1:
            return f"has positions {sorted(self.positions)}, which no one slap holds"
        for finger in self.fingers:
            box = finger.box
            if not (all(abs(value) <= limits.SIDE for value in asdict(box).values()) and box.size.min() >= 1):
                return f"has an empty, endless or unreadable box at position {finger.position}"
        if self.ppi is not None and not limits.PPI_RANGE[0] <= self.ppi <= limits.PPI_RANGE[1]:
            return f"gives {self.ppi:g} ppi, which no scanner has"
        return None

    @property
    def positions(self) -> frozenset[int]:
        """Every finger in the image, with a box or without."""
        return self.unboxed | {finger.position for finger in self.fingers}

    @property
    def hand(self) -> Hand | None:
        return Hand.of(min(self.positions)) if self.positions else None

    @property
    def person(self) -> str:
        """The subject. A slap without one counts as a person of its own."""
        return self.subject or f"file:{self.file}"

    def to_json(self) -> dict[str, Any]:
        boxed = [
            {"position": finger.position}
            | {key: round(float(value), 2) for key, value in asdict(finger.box).items()}
            | {"cut": list(self.cut.get(finger.position, ()))}
            for finger in self.fingers
        ]
        known = {key: value for key in ("hand", *_TEXTS, "ppi") if (value := getattr(self, key)) is not None}
        return known | {"fingers": boxed + [{"position": position} for position in sorted(self.unboxed)]}

    @classmethod
    def from_json(cls, file: str, entry: Any) -> Self:
        """Read an entry of labels.json. One with a hand and no list of fingers stands for the whole hand."""
        try:
            if "fingers" not in entry:
                entry = entry | {"fingers": [{"position": position} for position in Hand(entry["hand"]).positions]}
            listed = entry["fingers"]
            boxed = [finger for finger in listed if finger.keys() & {"cx", "cy", "width", "height", "angle"}]
            subject, age_group, capture = (None if entry.get(key) in (None, "") else str(entry[key]) for key in _TEXTS)
            return cls(
                file,
                tuple(Finger(int(finger["position"]), _box(finger)) for finger in boxed),
                frozenset(int(finger["position"]) for finger in listed if finger not in boxed),
                subject,
                age_group,
                capture,
                None if entry.get("ppi") is None else float(entry["ppi"]),
                {int(finger["position"]): tuple(finger["cut"]) for finger in boxed if finger.get("cut")},
            )
        except InputError:
            raise
        except KeyError as error:
            raise InputError("bad_annotation", f"The annotation of {file} lacks {error}.") from error
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise InputError("bad_annotation", f"The annotation of {file} cannot be read: {error}.") from error


def _box(finger: Mapping[str, Any]) -> Box:
    cx, cy, width, height, angle = (float(finger[part.name]) for part in fields(Box))
    return Box(cx, cy, width, height, wrap(angle))
