import pytest

from support.harness import make_ward_rows, to_date

STRIKE = {"job": "wards", "from": to_date(61), "until": to_date(62), "reason": "=Strike"}
MEANS = "select location, list(mean order by target_date) from {} group by location"


@pytest.mark.usefixtures("without_rendering")
def test_adjustments_lead_forecasts_are_audited_and_scored(project):
    strike = STRIKE | {"locations": ["A"], "factor": 0.5, "author": "Beds"}
    source, job = {"totals": {"Both": ["A", "B"]}}, {"capacity": {"A": 60, "B": 90, "Both": 150}}
    project.configure(source, job, adjustments={"strike": strike})
    project.write(make_ward_rows(70))
    project.run(59)

    models = dict(project.sql("select distinct location, model from latest_forecasts"))
    assert models == {"A": "adjusted", "B": "baseline", "Both": "adjusted"}
    unadjusted = dict(
        project.sql(MEANS.format("forecasts where mode = 'live' and model = 'baseline'"))
    )
    published = dict(project.sql(MEANS.format("latest_forecasts")))
    halved = [unadjusted["A"][0], unadjusted["A"][1] / 2, unadjusted["A"][2] / 2]
    assert published["A"] == pytest.approx(halved, abs=0.3)
    assert published["Both"] == pytest.approx(
        list(map(sum, zip(published["A"], published["B"], strict=True)))
    )
    beds = project.sql("select beds_needed from bed_plan where location = 'A' order by target_date")
    assert beds[1][0] < 0.6 * beds[0][0]
    assert "Beds" in project.one("select min(flag) from latest_forecasts where location = 'Both'")

    sums = "select location, target_date, round(sum({}), 6) from {} group by all order by all"
    medians = project.sql(sums.format("median", "latest_forecasts"))
    assert project.sql(sums.format("value", "forecast_components")) == medians
    adjusted = "select count(*) from forecast_components where component = 'adjustments'"
    assert project.one(f"{adjusted} and value < -10") == 4

    flags = "--job wards --from 2024-03-01 --until 2024-03-09 --reason Flu --author Site"
    for offset in (5, 10):
        arguments = "adjust", "add", "flu", "--location", "Both", "--offset", offset
        assert project.command(*arguments, *flags.split()).code == 0
    assert "settings file" in project.command("adjust", "withdraw", "strike").err
    project.configure(source, job)
    project.run(59)
    published = dict(project.sql(MEANS.format("latest_forecasts")))
    assert published["Both"] == pytest.approx([mean + 10 for mean in unadjusted["Both"]], abs=1)

    assert project.command("adjust", "withdraw", "flu", "--author", "Nights").code == 0
    assert "flu" not in project.command("adjust", "list").out
    project.run(63)
    assert project.sql("select distinct model from latest_forecasts") == [("baseline",)]
    history = 'adjustment, "offset", withdrawn_by, withdrawn_at is not null'
    assert project.sql(f"select {history} from adjustment_history order by created_at") == [
        ("strike", None, None, True),
        ("flu", 5, "Site", True),
        ("flu", 10, "Nights", True),
    ]
    errors = "select model, avg(abs(error)) from forecast_errors where mode = 'live' group by all"
    errors = dict(project.sql(errors))
    [scores] = project.sql("select n, mae_adjusted, mae_unadjusted from adjustment_scores")
    assert scores == pytest.approx((9, errors["adjusted"], errors["baseline"]))


@pytest.mark.usefixtures("without_rendering")
def test_adjustment_of_unknown_location_fails_run(project):
    strike = STRIKE | {"locations": ["Bb"], "factor": 0.5, "author": "Beds"}
    project.configure(adjustments={"strike": strike})
    project.write(make_ward_rows(60))
    assert "did you mean 'B'" in project.run(59, expect=1).out
