-- Japanese-like prose: 5,000 made-up words of kanji or katakana, skewed, between particles.
SELECT setseed(0.4);
CREATE PROCEDURE pg_temp.fill(row_count bigint) LANGUAGE plpgsql AS $$
DECLARE
    words text[] := ARRAY(
        SELECT (SELECT string_agg(chr(CASE WHEN length = 4 THEN 12450 + floor(random() * 80)
                                           ELSE 19968 + floor(random() * 2000) * 7 END::int), '')
                FROM (SELECT CASE WHEN i % 5 = 0 THEN 4 ELSE 2 END AS length) word,
                     generate_series(1, length))
        FROM generate_series(1, 5000) i);
    particles text[] := '{の,は,を,に,が,と,で,から,、,です。,しました。,します。,について}';
BEGIN
    INSERT INTO t SELECT id,
        words[1 + floor(random() * 5000)] || 'の' || words[1 + floor(random() * 5000)],
        (SELECT string_agg(words[floor(exp(random() * ln(5000)))]
                           || particles[1 + floor(power(random(), 1.5) * 13)], '')
         FROM generate_series(1, 15 + (hashint8(id) & 31)))
    FROM generate_series(1::bigint, row_count) id;
END $$;
CREATE TABLE t (id bigint PRIMARY KEY, title varchar(80), body text);
CALL pg_temp.fill(:rows);
