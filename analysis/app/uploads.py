"""A visitor's boundaries and events, made safe before any reader sees them.

GDAL opens a file by its contents, and some formats tell it to read other files or addresses. So
only GeoJSON and zipped shapefiles are taken, and both are written anew from their plain parts.
"""

import gzip
import io
import json
import re
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, Literal
from zipfile import ZIP_DEFLATED, ZipFile

from marchland.analysis.app import limits
from marchland.scenarios.document import parse_document
from marchland.scenarios.geography.districts import read_districts
from marchland.scenarios.readers.sources import Source, intact
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.starter import new_scenario
from marchland.simulation.errors import MarchlandError

Kind = Literal["boundaries", "events"]
SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
SHAPEFILE_MARK = b"\x00\x00\x27\x0a"
_TOO_LARGE = "Use marchland new on your own machine for larger files."


@dataclass(frozen=True)
class Uploads:
    """Files in a folder of their own, which lasts as long as this object does.

    ``latest`` is the visitor's own name for the last file, which is the events if there are any.
    """

    names: dict[Kind, str] = field(default_factory=dict)
    scratch: TemporaryDirectory[str] | None = None
    latest: str = ""

    @property
    def folder(self) -> Path:
        """Where the files are."""
        if self.scratch is None:
            raise MarchlandError("Upload boundaries first.")
        return Path(self.scratch.name).resolve()

    def with_file(self, kind: Kind, name: str, data: bytes) -> "Uploads":
        """These files with one added or replaced. A scenario built on the old ones keeps them."""
        limits.at_most(limits.UPLOAD_BYTES, len(data), "bytes in a file", _TOO_LARGE)
        if kind == "events" and "boundaries" not in self.names:
            raise MarchlandError("Upload boundaries first, so that the events can be placed.")
        with intact(name, RuntimeError):
            suffix, data = (_boundaries if kind == "boundaries" else _events)(name, data)
        stem = re.sub(r"[^\w-]+", "_", name.partition(".")[0])[:40]
        kept = {"boundaries": self.names["boundaries"]} if kind == "events" else {}
        names: Any = {**kept, kind: f"my_{stem}{suffix}"}
        uploads = Uploads(names, TemporaryDirectory(prefix="marchland-"), PurePosixPath(name).name)
        for other in kept.values():
            shutil.copyfile(self.folder / other, uploads.folder / other)
        (uploads.folder / names[kind]).write_bytes(data)
        return uploads

    @cached_property
    def document(self) -> dict[str, Any]:
        """A scenario of these files. It has rules only if there are events to fit them to."""
        file = self.folder / self.names["boundaries"]
        districts = read_districts(file)
        limits.at_most(limits.DISTRICTS, len(districts.world), "districts", _TOO_LARGE)
        section = {"file": file.name}
        if "events" not in self.names:
            return {"districts": section}
        document = parse_document(new_scenario(self.folder / self.names["events"], file).text)
        return {
            "districts": document["districts"] | section,
            "history": document["history"] | {"files": [self.names["events"]]},
            "rules": document["rules"],
            "run": document["run"],
        }

    @cached_property
    def scenario(self) -> Scenario:
        """The files, read and fitted."""
        idle = {"society": {"type": "cognitive_map", "concepts": ["none"]}}
        return Scenario({"rules": idle, **self.document}, self.folder)


def _events(name: str, data: bytes) -> tuple[str, bytes]:
    if name.lower().endswith(".csv.gz"):
        with gzip.open(io.BytesIO(data)) as packed:
            data = packed.read(limits.UNPACKED_BYTES + 1)
        limits.at_most(limits.UNPACKED_BYTES, len(data), "bytes unpacked", _TOO_LARGE)
    elif not name.lower().endswith(".csv"):
        raise MarchlandError(f"The app takes events as .csv or .csv.gz. Save {name} as CSV.")
    return ".csv", data


def _boundaries(name: str, data: bytes) -> tuple[str, bytes]:
    if name.lower().endswith(".zip"):
        return ".zip", _shapefiles(name, data)
    wrong = MarchlandError(
        f"The app takes boundaries as GeoJSON or a zipped shapefile, and {name} is neither. "
        "Convert it, or use marchland new, which reads other formats."
    )
    try:
        given = json.loads(Source(name, lambda: io.BytesIO(data)).text())
        features = [
            {
                "type": "Feature",
                "properties": each["properties"],
                **({"id": each["id"]} if "id" in each else {}),
                "geometry": _geometry(each["geometry"]),
            }
            for each in given["features"]
        ]
        system = re.search(r"EPSG:+(\d{4,6})\b", json.dumps(given.get("crs")))
    except (ValueError, KeyError, TypeError, RecursionError):
        raise wrong from None
    limits.at_most(limits.DISTRICTS, len(features), "districts", _TOO_LARGE)
    crs = {"crs": {"type": "name", "properties": {"name": f"EPSG:{system[1]}"}}} if system else {}
    text = json.dumps({"type": "FeatureCollection", **crs, "features": features})
    return ".geojson", text.replace("<", "\\u003c").encode()


def _geometry(given: Any) -> Any:
    if given is None:
        return None
    if given["type"] == "GeometryCollection":
        return {"type": given["type"], "geometries": [*map(_geometry, given["geometries"])]}
    return {"type": given["type"], "coordinates": given["coordinates"]}


def _shapefiles(name: str, data: bytes) -> bytes:
    packed = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as given, ZipFile(packed, "w", ZIP_DEFLATED) as safe:
        paths = {each: PurePosixPath(each.filename) for each in given.infolist()}
        members = {
            re.sub(r"[^\w-]+", "_", path.stem) + path.suffix.lower(): each
            for each, path in paths.items()
            if path.suffix.lower() in SHAPEFILE and not path.name.startswith(".")
        }
        size = sum(each.file_size for each in members.values())
        limits.at_most(limits.UNPACKED_BYTES, size, "bytes unpacked", _TOO_LARGE)
        contents = {member: given.read(each) for member, each in members.items()}
        shapes = [content for member, content in contents.items() if member.endswith(".shp")]
        if not shapes or not all(content.startswith(SHAPEFILE_MARK) for content in shapes):
            raise MarchlandError(f"{name} holds no shapefile. Zip its .shp, .shx, .dbf and .prj.")
        for member, content in contents.items():
            safe.writestr(member, content)
    return packed.getvalue()
