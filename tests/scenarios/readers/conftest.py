"""Small invented files: three square districts in a row, and events among them."""

import csv
import json

import pytest
import shapely

SQUARES = {"west": (30, 1, 31, 2), "middle": (31, 1, 32, 2), "east": (32, 1, 33, 2)}
ACLED_ROW = {
    "event_id_cnty": "EXA1",
    "event_date": "2020-01-15",
    "event_type": "Battles",
    "sub_event_type": "Armed clash",
    "actor1": "Invented Front",
    "inter1": "2",
    "actor2": "Military Forces of Examplia (2011-)",
    "inter2": "1",
    "country": "Examplia",
    "latitude": 1.5,
    "longitude": 30.5,
    "geo_precision": 1,
    "notes": "Invented, with a comma",
    "fatalities": 1,
    "timestamp": 1600000000,
}
UCDP_ROW = {
    "id": 1,
    "code_status": "Clear",
    "type_of_violence": 1,
    "side_a": "Government of Examplia",
    "side_b": "Invented Front",
    "where_prec": 1,
    "latitude": 1.5,
    "longitude": 30.5,
    "country": "Examplia",
    "date_start": "2020-01-15",
    "best": 1,
}


@pytest.fixture
def write(tmp_path):
    """Save text, or a list of records as CSV."""

    def save(content, name="table.csv", encoding="utf-8"):
        with (tmp_path / name).open("w", encoding=encoding, newline="") as file:
            if isinstance(content, str):
                file.write(content)
            else:
                writer = csv.DictWriter(file, list({k: 0 for row in content for k in row}))
                writer.writeheader()
                writer.writerows(content)
        return tmp_path / name

    return save


@pytest.fixture
def acled(write):
    """Save rows in ACLED's layout, each given by how it differs from a plain battle."""

    def save(*changes, name="acled.csv"):
        rows = [{**ACLED_ROW, "event_id_cnty": f"{name}{n}", **c} for n, c in enumerate(changes)]
        return write(rows, name)

    return save


@pytest.fixture
def ucdp(write):
    def save(*changes, name="ged.csv"):
        return write([{**UCDP_ROW, "id": f"{name}{n}", **c} for n, c in enumerate(changes)], name)

    return save


@pytest.fixture
def geojson(write):
    """Save pairs of properties and a shape or box."""

    def save(*features, name="districts.geojson"):
        shapes = [shapely.box(*s) if isinstance(s, tuple) else s for _, s in features]
        listed = [
            {"type": "Feature", "properties": properties, "geometry": shape.__geo_interface__}
            for (properties, _), shape in zip(features, shapes, strict=True)
        ]
        return write(json.dumps({"type": "FeatureCollection", "features": listed}), name)

    return save


@pytest.fixture
def squares(geojson):
    """West and middle make up the province of Lowland; east is Highland."""
    provinces = {"west": "Lowland", "middle": "Lowland", "east": "Highland"}
    return geojson(
        *(
            ({"id": code, "name": f"{code.title()}field", "province": provinces[code]}, box)
            for code, box in SQUARES.items()
        )
    )
