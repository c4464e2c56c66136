"""Write simulated exports as files, in varied layouts, languages and date formats."""

from itertools import pairwise
from typing import NamedTuple

import polars as pl

from support.hospital import DAY, NEW_NAMES

FIELDS = ("id", "hospital", "ward", "start", "end", "died", "fit", "born", "age", "sex")
COUNT_FIELDS = ("date", "ward", "occupancy", "admissions", "discharges")
# By language: the headers of FIELDS. The readers have no Hungarian keyword.
HEADERS = {
    "en": "ID,Hospital,Ward,Admitted,Discharged,Died,Fit for discharge,Date of birth,Age,Sex",
    "system": "REF,SITE,WARD_NAME,START_DTTM,END_DTTM,DOD,MFFD,DOB,AGE,SEX",
    "de": "Fallnummer,Klinik,Station,Aufnahme,Entlassung,Tod,Stabil,Geboren,Alter,Geschlecht",
    "es": "Episodio,Centro,Unidad,Ingreso,Alta,Defunción,Estable,Nacimiento,Edad,Sexo",
    "hu": "Azonosító,Kórház,Osztály,Felvétel,Távozás,Halál,Hazaadható,Születés,Kor,Nem",
}
COUNT_HEADERS = [
    "Date,Ward,Occupancy,Admissions,Discharges",
    "Datum,Station,Belegung,Aufnahmen,Entlassungen",
    "Fecha,Unidad,Camas ocupadas,Ingresos,Altas",
]
# A date format, and the format of the time that follows it.
FORMATS = [
    ("%Y-%m-%d", " %H:%M"),
    ("%Y-%m-%d", "T%H:%M:%S"),
    ("%Y-%m-%d", "T%H:%M:%S%:z"),
    ("%d/%m/%Y", " %H:%M"),
    ("%m/%d/%Y", " %I:%M %p"),
    ("%d.%m.%Y", " %H:%M:%S"),
    ("%d-%b-%Y", " %H:%M"),
]
SERIAL_OF_EPOCH = 25_569


class Style(NamedTuple):
    language: str
    is_upper_case: bool
    separator: str
    date_format: str
    time_format: str
    # "text", "serial" (a spreadsheet's day numbers), or "split" (times in their own columns).
    timestamps: str
    # The optional FIELDS that are written.
    fields: tuple[str, ...]


def draw_style(rng):
    optional = {"hospital": 0.4, "ward": 0.85, "died": 0.2, "fit": 0.15, "born": 0.15, "age": 0.4}
    return Style(
        str(rng.choice(list(HEADERS))),
        rng.random() < 0.2,
        str(rng.choice([",", ";", "\t"])),
        *FORMATS[rng.integers(len(FORMATS))],
        str(rng.choice(["text", "serial", "split"], p=[0.8, 0.1, 0.1])),
        tuple(name for name, share in {**optional, "sex": 0.4}.items() if rng.random() < share),
    )


def write_stay_files(export, style, directory):
    """Write each extract of `export` to `directory`, and return the paths, oldest first."""
    start, end, spell = pl.col("start"), pl.col("end"), pl.col("spell")
    has_died = pl.col("has_died") & (end == pl.col("spell_end")) & ("died" in style.fields)
    times = {
        "start": start,
        "end": pl.when(~has_died.fill_null(False)).then(end),
        "died": pl.when(has_died).then(end),
        "fit": pl.when(spell % 4 > 0).then(start + (end - start) // 120 * 60),
        "born": start - DAY * (7000 + spell * 7919 % 20),
    }
    labels = {
        "id": pl.format("K{}", 30_000 + pl.col(export.id_column or "spell")),
        "hospital": pl.lit("Northfield"),
        "ward": pl.col("ward"),
        "age": 18 + spell * 31 % 75,
        "sex": pl.when(spell % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")),
    }
    written = {"start", "end", *style.fields, *(["id"] if export.id_column else [])}
    columns = []
    for name, header in zip(FIELDS, HEADERS[style.language].split(","), strict=True):
        if name in written and name in labels:
            columns.append(labels[name].alias(header))
        elif name in written:
            columns += _format_times(times[name], header, export, style, name in ("start", "end"))
    tables = [extract.rows.select(columns) for extract in export.extracts]
    return _write_tables(tables, style, directory)


def write_count_files(hospital, truth, rng, style, directory):
    """Write the true counts as whole, overlapping or appended extracts.

    Returns:
        The paths, oldest first, and the metric of each header.
    """
    headers = dict(zip(COUNT_FIELDS, rng.choice(COUNT_HEADERS).split(","), strict=True))
    wide = truth.pivot("metric", index=["date", "start", "ward"], values="value").sort("start")
    date = pl.col("date").dt.to_string(style.date_format)
    if hospital.frequency != "day":
        local = pl.col("date").dt.convert_time_zone(hospital.time_zone)
        date = local.dt.to_string("%Y-%m-%dT%H:%M%:z")
    count = int(rng.integers(1, 4))
    edges = [hospital.day_count * n // count for n in range(count + 1)]
    tables = []
    for first, stop in pairwise(edges):
        start, end = hospital.to_midnight(max(first - 3, 0)), hospital.to_midnight(stop)
        ward = pl.col("ward").replace(NEW_NAMES if start > hospital.renamed_at else {"": ""})
        rows = wide.filter(pl.col("start").is_between(start, end, "left"))
        tables.append(rows.with_columns(date, ward).select(COUNT_FIELDS).rename(headers))
    tables = [pl.concat(tables)] if rng.random() < 0.4 else tables
    return _write_tables(tables, style, directory), {v: k for k, v in headers.items()}


def _format_times(seconds, header, export, style, is_stay_time):
    local = pl.from_epoch(seconds).dt.convert_time_zone(export.hospital.time_zone)
    if style.timestamps == "serial":
        days = local.dt.replace_time_zone(None).dt.epoch("s") / DAY + SERIAL_OF_EPOCH
        return [
            (days.floor().cast(pl.Int64) if export.is_date_only else days.round(6)).alias(header)
        ]
    date = local.dt.to_string(style.date_format).alias(header)
    if export.is_date_only:
        return [date]
    if style.timestamps == "split" and is_stay_time:
        return [date, local.dt.to_string("%H:%M").alias(f"{header} 2")]
    return [local.dt.to_string(style.date_format + style.time_format).alias(header)]


def _write_tables(tables, style, directory):
    paths = [directory / f"extract_{index}.csv" for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        renamed = table.rename(str.upper) if style.is_upper_case else table
        renamed.write_csv(path, separator=style.separator)
    return paths
