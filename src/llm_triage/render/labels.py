"""Where to write each point's name so that it covers no other name or point. All in pixels."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

Point = tuple[float, float]
HEIGHT = 12
MARK = 6  # half a point's width
DISTANCES = (9, 16, 26, 38, 52, 68, 86, 106)
# Right, left, above and below come first.
ANGLES = (0, 180, 270, 90, 315, 45, 225, 135, 335, 25, 205, 155, 295, 65, 245, 115)


@dataclass(frozen=True)
class Box:
    """By its centre."""

    x: float
    y: float
    width: float
    height: float = HEIGHT

    def meets(self, other: Box) -> bool:
        return (
            2 * abs(self.x - other.x) < self.width + other.width
            and 2 * abs(self.y - other.y) < self.height + other.height
        )

    def nearest(self, point: Point) -> Point:
        across, down = self.width / 2, self.height / 2
        return (
            min(max(point[0], self.x - across), self.x + across),
            min(max(point[1], self.y - down), self.y + down),
        )


def text_width(text: str) -> float:
    """A slight overestimate for Helvetica at 11 pixels."""

    def width(character: str) -> float:
        if character in "MWmw%@…" or unicodedata.east_asian_width(character) in "WF":
            return 11
        if character in "fijlrtI.,:;()/- ":
            return 3.7
        return 8 if character.isupper() else 6.3

    return 3 + sum(map(width, text))


def place(
    points: Sequence[Point],
    texts: Sequence[str],
    frame: Point,
    taken: Sequence[Box] = (),
    lines: Sequence[tuple[Point, Point]] = (),
    unnamed: Sequence[Box] = (),
) -> list[Box | None]:
    """A free box near each point, or None if there is no room. Crowded points go first.

    A name keeps off `lines` where it can do so without straying far.
    """
    busy = [*taken, *unnamed, *(Box(x, y, 2 * MARK, 2 * MARK) for x, y in points)]
    strokes = [dot for start, end in lines for dot in _along(start, end)]
    crowd = [sum(math.dist(point, other) < 40 for other in points) for point in points]
    everyone = [*points, *((box.x, box.y) for box in unnamed)]
    boxes: list[Box | None] = [None] * len(points)
    names: list[Box] = list(taken)
    for i in sorted(range(len(points)), key=lambda i: -crowd[i]):
        others = [other for other in everyone if math.dist(other, points[i]) > 1]
        width = text_width(texts[i])
        near = _candidates(points[i], width, frame, DISTANCES[:4])
        unstruck = (box for box in near if not any(map(box.meets, strokes)))
        for box in chain(unstruck, _candidates(points[i], width, frame, DISTANCES)):
            if any(map(box.meets, busy)):
                continue
            leader = _along(points[i], box.nearest(points[i]))
            if leader:
                apart = [
                    Box(*p, 2 * MARK, 2 * MARK)
                    for p in others
                    if math.dist(p, points[i]) > 2 * MARK
                ]
                clear = not any(dot.meets(other) for dot in leader for other in names + apart)
            else:  # with no line to follow, the nearest point must be its own
                clear = all(math.dist(other, box.nearest(other)) > 11 for other in others)
            if clear:
                boxes[i] = box
                names.append(box)
                busy += [box, *leader]
                break
    return boxes


def settle(
    notes: Sequence[tuple[str, Point]], points: Sequence[Point], frame: Point
) -> list[tuple[str, Box]]:
    """Each note at its place inside the frame, moved by some lines if a point is in the way."""
    busy = [Box(x, y, 2 * MARK, 2 * MARK) for x, y in points]
    settled = []
    for text, (x, y) in notes:
        width = text_width(text)
        x = min(max(x, width / 2 + 4), frame[0] - width / 2 - 4)
        y = min(max(y, HEIGHT), frame[1] - HEIGHT)
        step = -HEIGHT if y == frame[1] - HEIGHT else HEIGHT
        boxes = [Box(x, y + lines * step, width) for lines in range(8)]
        inside = (box for box in boxes if HEIGHT <= box.y <= frame[1] - HEIGHT)
        if free := next((box for box in inside if not any(map(box.meets, busy))), None):
            settled.append((text, free))
            busy.append(free)
    return settled


def needs_leader(point: Point, end: Point) -> bool:
    return math.dist(point, end) > DISTANCES[0] + 2


def _along(start: Point, end: Point) -> list[Box]:
    """A line, as a row of dots."""
    steps = round(math.dist(start, end) / 5) if needs_leader(start, end) else 0
    (x, y), (dx, dy) = start, (end[0] - start[0], end[1] - start[1])
    return [Box(x + dx * n / steps, y + dy * n / steps, 1, 1) for n in range(1, steps)]


def _candidates(
    point: Point, width: float, frame: Point, distances: Sequence[int]
) -> Iterator[Box]:
    for distance, angle in product(distances, ANGLES):
        dx, dy = (round(f(math.radians(angle)), 3) for f in (math.cos, math.sin))
        x = point[0] + dx * distance + (math.copysign(width / 2, dx) if dx else 0)
        y = point[1] + dy * distance + (math.copysign(HEIGHT / 2, dy) if dy else 0)
        if width / 2 <= x <= frame[0] - width / 2 and HEIGHT / 2 <= y <= frame[1] - HEIGHT / 2:
            yield Box(x, y, width)
