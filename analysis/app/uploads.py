"""A visitor's files, checked before any reader sees them, and kept by their hashes.

GDAL opens a file by its contents, and some formats tell it to read other files or addresses. So a
file that could reach it must prove to be what its name says, and archives are packed anew.
"""

import gzip
import hashlib
import io
import json
import re
import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from marchland.analysis.app import limits
from marchland.scenarios.archive import scenario_in
from marchland.scenarios.readers.maps.markup import parse_xml
from marchland.scenarios.readers.sources import WORKBOOKS, Source, intact
from marchland.simulation.errors import MarchlandError

#: A shapefile's other parts. A scenario cannot name them, so GDAL never opens one on its own.
PARTS = (".shx", ".dbf", ".prj", ".cpg")
_NEVER_GDAL = (".csv", ".tsv", ".txt", ".toml", ".parquet", ".geoparquet", *WORKBOOKS, *PARTS)
_JSON = (".json", ".geojson", ".topojson", ".jsonl")
_XML = (".kml", ".gml", ".xml", ".mmp", ".graphml")
_XML_ROOTS = ("kml", "featurecollection", "mentalmodeler", "graphml")
_SIGNATURES = {
    ".shp": (b"\x00\x00\x27\x0a",),
    ".fgb": (b"fgb\x03fgb\x00", b"fgb\x03fgb\x01"),
    ".gpkg": (b"SQLite format 3\x00",),
    **dict.fromkeys((".tif", ".tiff"), (b"II*\x00", b"II+\x00", b"MM\x00*", b"MM\x00+")),
}
_KNOWN = (*_NEVER_GDAL, *_JSON, *_XML, *_SIGNATURES)
_TOO_LARGE = "Use the command line on your own machine for larger files."


class MissingFilesError(MarchlandError):
    """The server does not have some files, whose names ``files`` gives by their hashes."""

    def __init__(self, files: Mapping[str, str]) -> None:
        super().__init__(
            f"This needs {', '.join(files.values())}, which this browser does not have. "
            "Choose the scenario and its files together."
        )
        self.files = files


class Uploads:
    """One tab's files, in a folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Path, str]] = {}
        self._stored_bytes = 0

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="marchland-")

    def add(self, name: str, data: bytes) -> dict[str, str]:
        """Keep a file, or each one in a scenario's zip. Returns their names and hashes."""
        limits.at_most(limits.UPLOAD_BYTES, len(data), "bytes in a file", _TOO_LARGE)
        with intact(name, RuntimeError):
            given = {name: data}
            if name.lower().endswith(".zip"):
                with ZipFile(io.BytesIO(data)) as archive:
                    given = _members(archive) if scenario_in(archive) else given
            limits.at_most(limits.FILES, len(given), "files in a scenario's zip")
            named = {_plain_name(PurePosixPath(each).name): data for each, data in given.items()}
            return {name: self._keep(name, data) for name, data in named.items()}

    def folder(self, files: Mapping[str, str]) -> Path:
        """A folder that holds just these files."""
        if missing := {digest: name for name, digest in files.items() if digest not in self._kept}:
            raise MissingFilesError(missing)
        key = hashlib.sha256(json.dumps(sorted(files.items())).encode()).hexdigest()[:16]
        folder = Path(self._scratch.name, key).resolve()
        folder.mkdir(exist_ok=True)
        for name, digest in files.items():
            path, kind = self._kept[digest]
            if name != _plain_name(name) or _kind(name) != kind:
                raise MarchlandError(f"{name!r} is not the name of an uploaded file.")
            if not (folder / name).exists():
                self._count(path.stat().st_size)
                shutil.copyfile(path, folder / name)
        return folder

    def _keep(self, name: str, data: bytes) -> str:
        data = checked(name, data)
        digest = file_digest(name, data)
        if digest not in self._kept:
            self._count(len(data))
            self._kept[digest] = Path(self._scratch.name, digest), _kind(name)
            self._kept[digest][0].write_bytes(data)
        return digest

    def _count(self, size: int) -> None:
        total = self._stored_bytes + size
        limits.at_most(limits.STORED_BYTES, total, "bytes of files", "Reload to free the old ones.")
        self._stored_bytes = total


def file_digest(name: str, data: bytes) -> str:
    """The hash of a checked file. It covers the kind, since each kind has its own check."""
    return hashlib.sha256(_kind(name).encode() + data).hexdigest()[:32]


def _kind(name: str) -> str:
    inner = name.lower().removesuffix(".gz")
    return PurePosixPath(inner).suffix + name.lower()[len(inner) :]


def _plain_name(name: str) -> str:
    return re.sub(r"[^\w .()-]+", "_", name)[-120:].strip(" .") or "file"


def checked(name: str, data: bytes) -> bytes:
    """A file's bytes in a form that can lead a reader to no other file."""
    kind = _kind(name)
    if kind in (".zip", ".kmz"):
        return _repacked(name, data)
    if kind in (".csv.gz", ".tsv.gz", *(f"{each}.gz" for each in _JSON)):
        with gzip.open(io.BytesIO(data)) as packed:
            inner = packed.read(limits.UNPACKED_BYTES + 1)
        limits.at_most(limits.UNPACKED_BYTES, len(inner), "bytes unpacked", _TOO_LARGE)
        safe = checked(name[:-3], inner)
        return data if safe is inner else gzip.compress(safe, 1, mtime=0)
    if kind not in _KNOWN:
        raise MarchlandError(
            f"The app does not take {name}. Save tables as CSV or Excel, and boundaries as "
            "GeoJSON, GeoPackage or a shapefile."
        )
    wrong = MarchlandError(f"{name} is damaged, or not a {kind} file. Export it again.")
    if kind in (*_JSON, *_XML):
        text = Source(name, lambda: io.BytesIO(data)).text().strip()
        if kind in _XML and not (kind == ".mmp" and text.startswith("{")):
            if parse_xml(text, name).tag.rpartition("}")[2].lower() not in _XML_ROOTS:
                raise wrong
            return data
        try:
            parts = filter(str.strip, text.split("\n")) if kind == ".jsonl" else [text]
            values = [json.loads(each, object_hook=_inert, strict=False) for each in parts]
        except (ValueError, RecursionError):
            raise wrong from None
        return "\n".join(map(json.dumps, values)).replace("<", "\\u003c").encode()
    if not data.startswith(_SIGNATURES.get(kind, b"")):
        raise wrong
    if kind == ".gpkg" and not _only_own_tables(data):
        raise wrong
    return data


def _inert(item: dict[str, Any]) -> dict[str, Any]:
    """A JSON object without a command line, and with no projection but an EPSG code."""
    safe = {key: value for key, value in item.items() if key.lower() != "command_line"}
    for key in [key for key in safe if key.lower() == "crs" and isinstance(safe[key], dict)]:
        if code := re.search(r"EPSG:+(\d{4,6})\b", json.dumps(safe.pop(key))):
            safe["crs"] = {"type": "name", "properties": {"name": f"EPSG:{code[1]}"}}
    return safe


def _only_own_tables(data: bytes) -> bool:
    """Whether a database's only virtual tables are spatial indexes, since others read files."""
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.deserialize(data[:18] + b"\1\1" + data[20:])  # Memory has no write-ahead log.
            made = [sql or "" for (sql,) in database.execute("SELECT sql FROM sqlite_master")]
        except sqlite3.Error:
            return False
    index = r'(?i)CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING rtree ?\([\w, ]+\)'
    return all(re.fullmatch(index, sql) for sql in made if re.search(r"(?i)\bvirtual\b", sql))


def _members(archive: ZipFile) -> dict[str, bytes]:
    files = [
        each
        for each in archive.infolist()
        if not (each.is_dir() or PurePosixPath(each.filename).name.startswith("."))
    ]
    size = sum(each.file_size for each in files)
    limits.at_most(limits.UNPACKED_BYTES, size, "bytes unpacked", _TOO_LARGE)
    return {each.filename: archive.read(each) for each in files}


def _repacked(name: str, data: bytes) -> bytes:
    """An archive of only the members that readers take, each of them checked."""
    with ZipFile(io.BytesIO(data)) as archive:
        members = _members(archive)
    kept = {}
    for member, content in members.items():
        path = "/".join(map(_plain_name, PurePosixPath(member).parts))
        if re.search(r"\.gdb/(a[0-9a-f]{8}\.gdb(table|tablx|indexes)|gdb|timestamps)$", path):
            kept[path] = content
        elif _kind(path) in _KNOWN and _kind(path) != ".xml":  # Publishers' metadata is XML.
            kept[path] = checked(path, content)
    if not kept:
        raise MarchlandError(f"{name} holds no table and no boundaries that the app takes.")
    packed = io.BytesIO()
    with ZipFile(packed, "w") as safe:
        # GDAL would open an archive's only member by its contents, whatever its name.
        for path, content in (kept | {"checked": b""}).items():
            safe.writestr(ZipInfo(path), content, ZIP_DEFLATED, 1)
    return packed.getvalue()
