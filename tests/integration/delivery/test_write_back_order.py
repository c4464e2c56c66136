import errno
import sqlite3
from contextlib import closing

import pytest

from support.harness import make_ward_rows


@pytest.mark.usefixtures("without_rendering")
def test_full_disk_leaves_written_back_tables_at_published_snapshot(project, monkeypatch):
    project.configure(write_back={"database": "sqlite:///out.db"})
    project.write(make_ward_rows(50))
    project.run(40)

    def fail_copy(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("wardcast.warehouse.snapshots.copy_database", fail_copy)
    assert "No space" in project.run(41, expect=1).err
    with closing(sqlite3.connect(project.root / "out.db")) as db:
        [(as_of,)] = db.execute("select distinct as_of from latest_forecasts")
    assert as_of == str(project.one("select max(as_of) from latest_forecasts"))
