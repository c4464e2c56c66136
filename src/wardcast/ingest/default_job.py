"""Build the default job for a source that has none configured."""

from pathlib import Path
from typing import Any

from wardcast.core.errors import Option, UserError
from wardcast.ingest.inference.capacity_columns import infer_capacity_pairs
from wardcast.ingest.standalone import LoadedSource
from wardcast.settings.config import parse_settings
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.settings.source import Source, load_presets


def build_default_job(loaded: LoadedSource) -> dict[str, Any]:
    """Return job settings for the metrics in `loaded` that have values.

    A `known_ahead` metric becomes a capacity or a driver instead of a forecast target.
    """
    source, rows = loaded.source, loaded.validation.rows
    present = set(rows["metric"].unique())
    names = [name for name in source.metrics if name in present]
    if not names:
        raise UserError(f"{loaded.name} has no usable values", hint="`wardcast preview` shows why")
    if source.preset:
        return build_preset_job(source, names)
    plans = [name for name in names if source.metrics[name].known_ahead]
    if plans == names:
        raise UserError(
            f"every metric of {loaded.name} is known ahead, so there is nothing to forecast",
            setting="known_ahead",
            hint=t"remove one from {Option('known_ahead')}",
        )
    pairs = infer_capacity_pairs(source, rows) if plans else {}
    capacity = {name: beds for name, beds in pairs.items() if beds in plans and name not in plans}
    drivers = [name for name in plans if name not in capacity.values()]
    targets = [name for name in names if name not in plans]
    frequency = loaded.job_frequency
    return _build_job(source, targets, frequency=frequency, drivers=drivers, capacity=capacity)


def build_preset_job(source: Source, names: list[str]) -> dict[str, Any]:
    """Return job settings for the metrics `names` of the preset of `source`."""
    preset_job = load_presets()[str(source.preset)].get("job", {})
    limits = preset_job.get("capacity", {})
    capacity = {name: beds for name, beds in limits.items() if {name, beds} <= {*names}}
    metrics = [name for name in names if name not in capacity.values()]
    keys = {key: value for key, value in preset_job.items() if key != "driver_presets"}
    return _build_job(source, metrics, **keys | {"capacity": capacity})


def build_preset_settings(name: str) -> dict[str, Any]:
    """Return workspace settings for the preset `name`, without downloading it."""
    driver_presets = load_presets().get(name, {}).get("job", {}).get("driver_presets", [])
    sources = {each: {"preset": each} for each in (name, *driver_presets)}
    parsed = parse_settings({"sources": sources}, Path.cwd(), "preset").sources
    job = build_preset_job(parsed[name], list(parsed[name].metrics))
    if drivers := [metric for each in driver_presets for metric in parsed[each].metrics]:
        job["drivers"] = drivers
    return {"sources": sources, "jobs": {name: job}}


def _build_job(source: Source, metrics: list[str], **overrides: Any) -> dict[str, Any]:
    defaults = FREQUENCY_DEFAULTS[overrides.get("frequency") or source.frequency]
    keys = {"metrics": metrics, "horizon": defaults.horizon} | overrides
    return {key: value for key, value in keys.items() if value}
