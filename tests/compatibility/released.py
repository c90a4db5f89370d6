"""The stores that released versions wrote, put back as those versions left them."""

import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from memory_rag.store.ledger import postgres, schema

FORMATS = Path(__file__).parent / "formats"


def restore(number, place, *edits):
    """`place` is a folder, or an empty PostgreSQL database. `edits` are SQL statements for the old ledger."""
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(FORMATS / f"{number}/store.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none.
        archive.extractall(scratch)
        with closing(sqlite3.connect(f"{scratch}/store/ledger.sqlite3")) as ledger:
            ledger.executescript(";".join(edits))
            if place.startswith(postgres.SCHEMES):
                _copy(ledger, postgres.PostgreSQL(place), schema.MIGRATIONS[: int(number)])
                return
        shutil.move(f"{scratch}/store", place)


def _copy(ledger, server, migrations):
    with server.connect() as database:
        server.prepare(database)
        database.execute(";".join(migrations).format(**server.types))
        for (table,) in ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid").fetchall():
            with database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in ledger.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
