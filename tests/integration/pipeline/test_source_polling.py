import pytest

from support.harness import make_ward_rows, to_date

pytestmark = pytest.mark.usefixtures("without_rendering")

ENDED_DAY = 500


def test_ended_source_is_pulled_every_30_days_and_not_refit(project, web):
    def is_fetched(number, *flags):
        before = len(web.requests)
        project.run(ENDED_DAY + number, *flags)
        return len(web.requests) > before

    source = {"path": None, "url": f"{web.url}/beds.csv"}
    web.routes["/beds.csv"] = make_ward_rows(40).write_csv().encode()
    project.configure(source)
    assert is_fetched(0)
    issued = project.one("select count(*) from issued_forecasts")
    assert is_fetched(1) and not is_fetched(30)
    assert project.sql("select status, checked_on, is_stale from source_status") == [
        ("ended", to_date(ENDED_DAY + 1), True)
    ]
    output = project.command("status").out
    assert "STALE" in output and f"next fetch is on {to_date(ENDED_DAY + 31)}" in output
    assert is_fetched(31)
    assert project.one("select count(*) from issued_forecasts") == issued > 0

    assert is_fetched(32, "--force")
    project.configure(source | {"missing": ["none"]})
    web.routes["/beds.csv"] = make_ward_rows(ENDED_DAY + 30).write_csv().encode()
    # The source has resumed, so it is pulled daily even though it is unchanged.
    assert is_fetched(33) and is_fetched(34)
    assert project.one("select next_pull_on from internal.sources") is None
