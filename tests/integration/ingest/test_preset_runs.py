"""The presets, through `init` and a run."""

import pytest

from support.common import require_shared_path
from wardcast.settings.config import load_settings
from wardcast.settings.source import load_presets


def read_sample(name):
    return require_shared_path(f"data/{name}").read_bytes()


def test_rki_preset_produces_capacity_tables(project, web):
    web.routes["/icu.csv"] = read_sample("exports/rki_intensivregister_bundeslaender.csv")
    assert project.command("init", "--preset", "rki-icu", "--force").code == 0
    config = project.workspace.config
    text = config.read_text().replace("preset =", f'url = "{web.url}/icu.csv"\npreset =')
    config.write_text(text.replace("horizon =", 'models = ["baseline"]\nhorizon ='))
    project.run("2025-01-14")
    assert project.one("select count(probability_ever_full) from capacity_outlook") == 17
    assert project.one("select min(capacity) from bed_plan where location = 'Thüringen'") == 559


def test_init_writes_valid_job_for_default_and_each_preset(project):
    assert project.command("init", "--force").code == 0
    assert next(iter(load_settings(project.workspace.config).jobs.values())).capacities
    assert "set latitude" in project.command("init", "--preset", "open-meteo", "--force").err
    for name in (name for name in load_presets() if not name.startswith("open-meteo")):
        assert project.command("init", "--preset", name, "--force").code == 0
        assert list(load_settings(project.workspace.config).jobs) == [name]


@pytest.mark.parametrize("names", [("cdc-flu", "cdc-flu-ed"), ("cdc-flu-ed", "cdc-flu")])
def test_init_shares_source_between_driver_and_job(project, names):
    for name in names:
        assert project.command("init", "--preset", name).code == 0
    jobs = load_settings(project.workspace.config).jobs
    assert jobs["cdc-flu"].drivers == jobs["cdc-flu-ed"].metrics == ["flu_ed_share"]
