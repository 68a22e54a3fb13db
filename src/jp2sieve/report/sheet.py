"""Contact sheets: thumbnails in sections, which a user can tick and export as labels."""

import heapq
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jp2sieve import runner
from jp2sieve.report.html import thumbnail, write_page
from jp2sieve.sources.names import is_url, join_name, split_name

_MOST_IN_SECTION, _MOST_CARDS = 300, 1500


class Card(NamedTuple):
    priority: float  # for a place on the sheet
    order: float
    source: str
    caption: str


@dataclass
class Section:
    cards: list[Card] = field(default_factory=list)
    count: int = 0

    def offer(self, card: Card) -> None:
        self.count += 1
        keep = heapq.heappush if len(self.cards) < _MOST_IN_SECTION else heapq.heappushpop
        keep(self.cards, card)


def _absolute(source: str) -> str:
    """The browser saves the table elsewhere."""
    return source if is_url(source) else os.path.join(os.getcwd(), source)  # noqa: PTH109, PTH118


def _short(source: str) -> str:
    path, member = split_name(source)
    return join_name(os.path.basename(path), member)  # noqa: PTH119


class Sheet:
    """It holds a bounded number of cards, however many it is offered."""

    def __init__(self, title: str) -> None:
        self.title, self.n_sections_left_out = title, 0
        self._sections: dict[str, Section] = {}
        self._shown = 0

    def _section(self, heading: str) -> Section:
        return self._sections.setdefault(heading, Section())

    def rank(self, heading: str, source: str, caption: str, score: float) -> None:
        """The section shows those with the highest scores."""
        self._section(heading).offer(Card(score, -score, source, caption))

    def sample(self, heading: str, source: str, caption: str = "") -> None:
        """The section shows some from all over, in their order."""
        section = self._section(heading)
        section.offer(Card(zlib.crc32(os.fsencode(source)), section.count, source, caption))

    def show(self, heading: str, cards: Sequence[tuple[str, str]]) -> None:
        """A whole section of (source, caption), while there is room."""
        if self._shown >= _MOST_CARDS or heading in self._sections:
            self.n_sections_left_out += heading not in self._sections
            return
        for place, (source, caption) in enumerate(cards):
            self.rank(heading, source, caption, -place)
        self._shown += len(self._sections[heading].cards)

    def write(self, path: str | os.PathLike[str], n_jobs: int | None) -> None:
        sources = sorted({c.source for section in self._sections.values() for c in section.cards})
        write_page(
            path,
            "sheet.html",
            title=self.title,
            sections=self._sections,
            left_out=self.n_sections_left_out,
            thumbnails=dict(
                zip(sources, runner.map_in_threads(thumbnail, sources, n_jobs), strict=True)
            ),
            absolute=_absolute,
            short=_short,
        )
