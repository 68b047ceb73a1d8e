-- Narrow rows of integers, as in a table that links two others.
SELECT setseed(0.1);
CREATE TABLE t AS SELECT
    id,
    floor(power(random(), 2) * 1000000)::int AS owner,
    floor(random() * 10)::smallint AS kind,
    floor(random() * 1e12)::bigint AS amount
FROM generate_series(1::bigint, :rows) id;
ALTER TABLE t ADD PRIMARY KEY (id);
