"""A small database for the whole command."""

import pytest

from helpers.loading import disable_rate_limits


@pytest.fixture
def shop(sh, db, bq):
    disable_rate_limits(bq)
    (sh.dir / "state").mkdir()
    time = "timestamptz" if db.kind == "postgres" else "timestamp NULL"
    db.sql(f"""CREATE TABLE users (id int PRIMARY KEY, email text, updated_at {time});
        INSERT INTO users VALUES (1, 'a', '2024-01-01'), (2, 'b', '2024-01-01'),
        (3, 'c', '2024-01-02');
        CREATE TABLE plans (name text); INSERT INTO plans VALUES ('free');
        CREATE TABLE nothing (id int PRIMARY KEY)""")
    return db
