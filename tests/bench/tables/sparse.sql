-- 300 columns of integers, short texts and times, of which 95% are NULL.
SELECT setseed(0.2);
SELECT format('CREATE TABLE t AS SELECT id, %s FROM generate_series(1::bigint, %s) id',
    string_agg(format('CASE WHEN random() < .05 THEN %s END AS %s_%s',
        (ARRAY['floor(random() * 100000)::int',
               'left(md5(random()::text), 4 + (id % 12)::int)::varchar',
               $$date_trunc('second', timestamp '2020-01-01' + random() * interval '1500 days')$$
        ])[1 + n % 3],
        (ARRAY['count', 'code', 'seen_at'])[1 + n % 3], n), ', '), :rows)
FROM generate_series(1, 299) n \gexec
ALTER TABLE t ADD PRIMARY KEY (id);
