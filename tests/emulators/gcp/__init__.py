"""A strict local emulator for BigQuery, Cloud Storage and Google's token services.

It is written from Google's documentation, to reject whatever the real services reject.
It has never been compared with the live services.

Starting it
-----------
    scripts/python -m emulators.gcp --dir DIR

It listens on a free loopback port, prints one JSON line of environment variables, and runs
until SIGTERM or the end of its standard input. It starts with the project `sandbox` and its
dataset `demo` in asia-northeast1. $DIFFSYNC_ZETASQL_DIR names ZetaSQL's unpacked npm package.

Controlling it
--------------
    gcp = Control.from_environment(env)                      # control.py
    dataset = gcp.create_dataset()
    gcp.configure(f"sandbox.{dataset}", table_jobs_per_day=5)  # policy.Settings
    gcp.inject_fault("error", about=dataset, call="jobs.insert", status=503)  # faults.Fault
    with gcp.inject_fault("job_hold", about=dataset, kind="query") as hold:
        ...                                                  # start a merge
        hold.wait()                                          # it has done all but commit
    gcp.query(f"SELECT * FROM {dataset}.users")              # exact Python values
    gcp.list_requests(dataset), gcp.list_jobs(dataset)

`about` isolates tests: it is a dataset, project, bucket or account that a request names,
itself or through its job or upload. Calls have their names in the discovery documents
(jobs.get, tables.patch, objects.list), or are upload.start, upload.chunk, upload.finish,
upload.status, upload.multipart, upload.media, token, sts.token, iam.generateAccessToken or
metadata. For a 404 just after a 409, script an error on jobs.get with reason="notFound".
Point GCE_METADATA_HOST at the emulator to use its metadata server.

How it runs SQL
---------------
ZetaSQL, the analyzer inside BigQuery, checks each statement and resolves it to a typed tree,
which sql/ turns into DuckDB's SQL. A function is translated, by sqlglot or a template, only
where DuckDB computes it exactly; ZetaSQL's own evaluator computes the rest. Tables are
immutable, so each statement reads one snapshot. Statements that only insert never conflict.
Two that change rows of one partition do, and the later is run again up to three times. A
transaction that changes rows is aborted if any row of that table was changed meanwhile.

Where it differs from Google
----------------------------
Stricter, where the documentation is ambiguous. It rejects:
- unknown members and query parameters in requests;
- gzip files with a second member, and upload chunks that leave a gap;
- bare JSON numbers that a double cannot hold, for INT64, NUMERIC and BIGNUMERIC columns;
- more decimals than NUMERIC or BIGNUMERIC holds, and invalid UTF-8, in a load;
- a job that writes to a table without naming that table's encryption key;
- legacy SQL.
A copy into an empty table, unless it appends, replaces that table's schema and row policies.
A cancelled copy job commits, and then reports the error `stopped`.
A dry run on a table with row policies reports 0 bytes, and not that a policy applied.
Not implemented, which it says with the reason notImplemented: formats other than NDJSON and
flat Parquet, schema detection, streaming inserts, extract jobs, views, column defaults,
INFORMATION_SCHEMA, time travel, loops in scripts, and the types GEOGRAPHY, INTERVAL and RANGE.
Simpler:
- This ZetaSQL accepts a few functions that BigQuery lacks, and lacks some, such as MAX_BY.
- Row policies and policy tags are kept or stripped, but hide nothing from readers.
- A collation is inherited in tables.insert and forbids clustering, but affects no comparison.
- Encryption keys are names only, and datasets and projects have no default key.
- Clustering saves no bytes, there is no query cache, and results have no anonymous table.
- Pruning does not reach through WITH, aggregates or window functions.
- Accounts have every permission that a test has not denied.
- Messages follow Google's wording only where clients are known to match on it.
"""
