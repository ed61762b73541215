"""One offline HTML file, built from blocks. All text is escaped.

Maps and charts are drawn by the app's JavaScript: once here, so that they show on paper and without
scripts, and again in the reader's browser, where they answer to the pointer.
"""

import base64
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from marchland import __version__
from marchland.analysis.reports import web
from marchland.analysis.reports.pictures import Chart, Map, rounded
from marchland.analysis.reports.tables import Cards, listing, table_block
from marchland.analysis.reports.wording import Format, isolated, plain_words, subject
from marchland.scenarios.files import PathLike, replacing
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.rule import Basis

if TYPE_CHECKING:
    from marchland.analysis.reports.drawing import Drawing

LONG_FINDING = 240  # A finding of more letters has only its first sentence set large.
FEW_MAPS = 6
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)
_TEMPLATES.filters["prose"] = lambda text: Markup(isolated(str(escape(text)), "<bdi>", "</bdi>"))
_TEMPLATES.filters |= {"plain": plain_words, "subject": subject}
_TEMPLATES.policies["json.dumps_kwargs"] = {
    "separators": (",", ":"),
    "ensure_ascii": False,
    "allow_nan": False,
}


class Page:
    """A report: a title, the finding, blocks in the order added, and then the data.

    Parameters
    ----------
    kind
        What sort of report it is, which stands above the title.
    districts
        What its maps and cards are of. It may be set later, as an attribute.
    """

    def __init__(
        self, title: str, finding: str, *, kind: str = "", districts: Districts | None = None
    ) -> None:
        self.title, self.finding, self.kind, self.districts = title, finding, kind, districts
        self.blocks: list[dict[str, Any]] = []
        self.key_figures: list[tuple[str, str, str]] = []
        self.receipts: dict[str, Mapping[str, str]] = {}
        self.data_files: dict[str, str] = {}
        self._pictures: list[dict[str, Any]] = []
        self._cards: Cards | None = None

    def highlight(self, label: str, value: str, note: str = "") -> None:
        """Add one of the few large figures under the finding."""
        self.key_figures.append((label, value, note))

    def heading(self, text: str, level: int = 2) -> None:
        """Start a section."""
        self._add("heading", text=text, level=level, number=len(self.blocks))

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._add("text", text=text)

    def caution(self, text: str) -> None:
        """Add a paragraph that the reader must not miss."""
        self._add("caution", text=text)

    def bullets(self, items: Iterable[str]) -> None:
        """Add a list."""
        self._add("bullets", entries=list(items))

    def facts(self, title: str, facts: Mapping[str, str]) -> None:
        """Add a compact box of labeled facts."""
        self._add("facts", title=title, facts=dict(facts))

    def receipt(self, title: str, facts: Mapping[str, str]) -> None:
        """Say what data were read. Whenever it is added, it follows the results."""
        self.receipts[title] = dict(facts)

    def files(self, files: Mapping[str, str]) -> None:
        """Point to the files beside the page, each with what it holds."""
        self.data_files |= {
            name: about or self.data_files.get(name, "") for name, about in files.items()
        }

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        formats: Mapping[str, Format] | None = None,
        *,
        districts: Iterable[str] | None = None,
        bars: Collection[str] = (),
    ) -> None:
        """Add a table without its index.

        Parameters
        ----------
        formats
            By column, a format such as ``.0%`` or a function such as ``chance``.
        districts
            Each row's district id. Its first cell then opens that district's card.
        bars
            Columns whose cells also show their size as a bar. A phone shows the first of these,
            and the columns after it that fit, until the reader asks for all.
        """
        numbers = None
        if districts is not None:
            numbers = [self._mapped.world.numbers.get(each) for each in districts]
        block = table_block(frame, formats or {}, bars)
        self._add("table", caption=caption, districts=numbers, **block)

    def maps(self, caption: str, *maps: Map, alike: bool = False) -> None:
        """Add maps. Those that are ``alike`` share a scale, and else an odd first one is larger.

        Many that are alike and name no district are drawn small, with one key.
        """
        described = [each.described(self._drawing, maps if alike else ()) for each in maps]
        unnamed = all(
            each.named is not None and not len(each.named) and not each.markers for each in maps
        )
        self._add_pictures(caption, described, alike, alike and unnamed and len(maps) > FEW_MAPS)

    def charts(self, caption: str, *charts: Chart) -> None:
        """Add charts, in pairs unless their number is odd."""
        self._add_pictures(caption, [chart.described() for chart in charts], len(charts) % 2 == 1)

    def concepts(self, caption: str, layout: Mapping[str, Any], sentences: Iterable[str]) -> None:
        """Add a cognitive map, as ``column`` laid it out, beside what it says in words."""
        picture = {**layout, "positions": rounded(layout["positions"]), "type": "concepts"}
        self._add_pictures(caption, [picture | {"sentences": [*map(isolated, sentences)]}])

    def cards(
        self,
        figures: Mapping[str, pd.DataFrame],
        formats: Mapping[str, Format] | None = None,
        *,
        sentences: Sequence[Sequence[str]] = (),
        charts: Sequence[Chart] = (),
    ) -> None:
        """Give each district a card, which a search or a click opens. All is in the world's order.

        Parameters
        ----------
        figures
            By heading, a table with a row a district. The first is also listed for readers without
            scripts, and its first columns show under the pointer. An empty text is left out.
        formats
            By column, as for :meth:`table`.
        sentences
            For each paragraph, every district's text.
        charts
            Charts whose lines have shape (district, x).
        """
        lengths = {*map(len, figures.values()), *map(len, sentences)}
        if lengths - {len(self._mapped.world)}:
            raise ValueError("Cards need one row and one sentence for each district.")
        self._cards = Cards(figures, formats or {}, sentences, charts)

    def figure(self, svg: str, caption: str) -> None:
        """Add a figure that ``panels`` drew. The caption is also its text for screen readers."""
        self._add("figure", svg=Markup(svg), caption=caption)

    def basis(self, items: Iterable[Basis]) -> None:
        """Add the section that tells what was fitted from what was assumed."""
        self.heading("What is fitted and what is assumed")
        order = ("observed", "fitted", "assumed")
        self._add("basis", entries=sorted(items, key=lambda item: order.index(item.status)))

    def html(self) -> str:
        """The whole page."""
        cards = self._cards and self._cards.described()
        mapped = cards or any(picture["type"] == "map" for picture in self._pictures)
        script = web.script("report.js") if cards or self._pictures else ""
        lead, *rest = re.split(r"(?<=[^A-Z]{3}\.) (?![a-z])", self.finding, maxsplit=1)
        return _TEMPLATES.get_template("page.html").render(
            page=self,
            lead=lead,
            rest="".join(rest) if len(self.finding) > LONG_FINDING else "",
            version=__version__,
            styles=web.styles("page.css"),
            stills=_stills(self._pictures, self._drawing.sketch if mapped else None),
            listing=cards and listing(cards, self._mapped),
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data={
                "pictures": self._pictures,
                "districts": self._drawing.description if mapped else None,
                "cards": cards,
            },
        )

    def write(self, path: PathLike) -> None:
        """Save the page."""
        with replacing(Path(path)) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")

    def _add(self, kind: str, **block: Any) -> None:
        self.blocks.append({"type": kind, **block})

    def _add_pictures(
        self, caption: str, pictures: list[Any], alike: bool = False, series: bool = False
    ) -> None:
        numbers = range(len(self._pictures), len(self._pictures) + len(pictures))
        self._pictures += pictures
        self._add("pictures", caption=caption, numbers=numbers, alike=alike, series=series)

    @property
    def _mapped(self) -> Districts:
        if self.districts is None:
            raise ValueError("Give the page its districts before adding maps, links or cards.")
        return self.districts

    @property
    def _drawing(self) -> "Drawing":
        # Projections are slow to import, and many pages have no map.
        from marchland.analysis.reports.drawing import drawing_of

        return drawing_of(self._mapped)


def _stills(pictures: list[dict[str, Any]], districts: dict[str, Any] | None) -> list[str]:
    """The markup of each picture."""
    if not pictures:
        return []
    import dukpy

    code = re.sub(r"^export ", "", web.script("still.js"), flags=re.M)
    call = "stills(dukpy.pictures, dukpy.districts)"
    return dukpy.evaljs(code + call, pictures=pictures, districts=districts)
