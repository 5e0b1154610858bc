"""The text in a picture, by Tesseract. Where that is missing or unsure, the picture is unread."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageOps, ImageSequence, ImageStat

from llm_triage.data.office.lines import unwrapped
from llm_triage.data.office.parts import Aside, Gap, Part, Unread

ICON_SIDE, THINNEST = 64, 6  # pixels. A picture within either holds no legible value
LARGE = 200_000  # pixels. One in which no word is found may be handwriting, and is no mere logo
WORKING_SIDE = 1600  # pixels. Tesseract wants letters about 30 high, and a screen's have 10
SURE = 60  # Tesseract's confidence in a word, of 100
DOUBTFUL_SHARE = 0.25  # of a line's letters
SECONDS = 300
EXIF_TEXTS = (0x010D, 0x010E, 0x013B, 0x8298)  # name, description, artist and copyright


def read(path: Path) -> Iterator[Part]:
    return picture(path.read_bytes())


def picture(content: bytes) -> Iterator[Part]:
    """Every frame, as a fax has a page in each, and the notes that the file carries."""
    try:
        image = Image.open(io.BytesIO(content))
        for frame in ImageSequence.Iterator(image):
            if can_hold_text(*frame.size):
                upright = ImageOps.exif_transpose(frame)
                yield from recognised(upright, frame.width * frame.height >= LARGE, "pictures")
        notes = [*getattr(image, "text", {}).values(), *map(image.getexif().get, EXIF_TEXTS)]
        yield from (Aside(note) for note in notes if isinstance(note, str))
    except (OSError, ValueError, Image.DecompressionBombError, subprocess.SubprocessError):
        yield Unread("illegible")


def can_hold_text(width: int, height: int) -> bool:
    return max(width, height) > ICON_SIDE and min(width, height) > THINNEST


@cache
def languages() -> tuple[str, ...]:
    """Those that Tesseract has, and osd, which finds the way up. Empty if it is not installed."""
    if not shutil.which("tesseract"):
        return ()
    listed = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True)
    names = tuple(listed.stdout.splitlines()[1:])
    return names if set(names) - {"osd"} else ()


def recognised(image: Image.Image, large: bool, without_ocr: Gap) -> Iterator[Part]:
    if not languages():
        yield Unread(without_ocr)
        return
    grey = _grey(image)
    if len(grey.getcolors() or ()) == 1:
        return
    if (scale := min(4, WORKING_SIDE // max(grey.size))) > 1:
        grey = ImageOps.scale(grey, scale, Image.Resampling.LANCZOS)
    words = _words(grey)
    lines = [[word[1:] for word in line] for _, line in groupby(words, lambda word: word[0])]
    yield from unwrapped("\n".join(" ".join(word for _, word in line) for line in lines))
    if any(map(_is_doubtful, lines)) or (large and not words):
        yield Unread("illegible")


def _is_doubtful(line: list[tuple[float, str]]) -> bool:
    """It is unsure of a number or an address, or of much of the line. A stray mark is neither."""
    unsure = "".join(word for sure, word in line if sure < SURE)
    letters = sum(map(str.isalnum, unsure))
    much = letters > max(2, DOUBTFUL_SHARE * sum(len(word) for _, word in line))
    return much or sum(map(str.isdecimal, unsure)) > 2 or ("@" in unsure and letters > 2)


def _grey(image: Image.Image) -> Image.Image:
    """What is transparent becomes white under dark ink, and black under light."""
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        image = image.convert("I").point(lambda value: value / 256)
    grey, opaque = image.convert("RGBA").convert("LA").split()
    ink = ImageStat.Stat(grey, opaque).mean[0] if opaque.getbbox() else 0
    return Image.composite(grey, Image.new("L", grey.size, 255 if ink < 160 else 0), opaque)


def _words(image: Image.Image) -> list[tuple[list[str], float, str]]:
    """Each word's block, paragraph and line, Tesseract's confidence in it, and the word."""
    image.save(buffer := io.BytesIO(), "PPM")
    spoken = "+".join(name for name in languages() if name != "osd")
    layout = "1" if "osd" in languages() else "3"
    done = subprocess.run(
        ["tesseract", "stdin", "stdout", "-l", spoken, "--psm", layout, "tsv"],
        input=buffer.getvalue(),
        capture_output=True,
        check=True,
        timeout=SECONDS,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # its threads cost more than they give
    )
    rows = (line.split("\t") for line in done.stdout.decode().splitlines()[1:])
    return [(row[2:5], float(row[10]), row[11]) for row in rows if row[11:] and row[11].strip()]
