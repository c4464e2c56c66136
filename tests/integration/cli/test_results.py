import pytest

from support.harness import make_ward_rows


@pytest.mark.usefixtures("without_rendering")
def test_run_and_status_show_accept_flag_only_for_suspect_download(project):
    project.write(make_ward_rows(40))
    with (project.root / "beds.csv").open("a") as file:
        file.write("2024-02-10,A")
    assert "wardcast run --accept beds" in project.run(40, expect=1).out
    assert "wardcast run --accept beds" in project.command("status").out

    (project.root / "beds.csv").write_text("date,ward,cots\n2024-01-01,A,1\n")
    assert "--accept" not in project.run(41, expect=1).out
