-- Arrays of integers, texts and doubles, and a JSON document.
SELECT setseed(0.5);
CREATE TABLE t AS SELECT id,
    ARRAY(SELECT floor(random() * 1e6)::int FROM generate_series(0, hashint8(id) & 15)) AS items,
    ARRAY(SELECT 'tag-' || floor(power(random(), 3) * 500) FROM generate_series(0, id & 7)) AS tags,
    ARRAY(SELECT round(random() * 1e6) / 1e3 FROM generate_series(id, id + 3)) AS weights,
    jsonb_build_object(
        'session', md5(id::text),
        'device', jsonb_build_object('os', (ARRAY['ios', 'android', 'web'])[1 + id % 3],
                                     'version', floor(random() * 20)::int),
        'events', (SELECT jsonb_agg(jsonb_build_object('at', floor(random() * 1e7)::int,
                                                       'page', '/p/' || floor(random() * 999)))
                   FROM generate_series(0, id & 3))) AS detail
FROM generate_series(1::bigint, :rows) id;
ALTER TABLE t ADD PRIMARY KEY (id);
