-- Blobs of 64 KiB that do not compress, as images do not.
CREATE EXTENSION pgcrypto;
CREATE TABLE t AS SELECT id, (
    SELECT string_agg(gen_random_bytes(1024), '') FROM generate_series(id, id + 63)) AS image
FROM generate_series(1::bigint, :rows) id;
ALTER TABLE t ADD PRIMARY KEY (id);
