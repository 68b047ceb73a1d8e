-- Orders: 14 columns, about 510 bytes a row as NDJSON, the same on every run.
-- Notes draw on 3,000 made-up words with a Zipf-like skew, so they compress like prose.
--   psql -v rows=2000000 -f wide.sql
SELECT setseed(0.42);

CREATE TABLE t (
    id         bigint NOT NULL,
    user_id    int NOT NULL,
    qty        int,
    price      numeric(12,2),
    score      double precision,
    active     boolean NOT NULL,
    status     varchar(16) NOT NULL,
    email      varchar(80),
    name_ja    varchar(80),
    note       text,
    uid        uuid NOT NULL,
    attrs      jsonb,
    created_at timestamp NOT NULL,
    updated_at timestamptz NOT NULL
);

-- A skew above 1 favours the first choices.
CREATE FUNCTION pg_temp.pick(choices text[], skew float8) RETURNS text LANGUAGE sql VOLATILE
    AS $$ SELECT choices[1 + floor(power(random(), skew) * cardinality(choices))::int] $$;

CREATE TEMP TABLE vocabulary AS
SELECT i, (SELECT string_agg(pg_temp.pick(string_to_array(
               'e t a o in re on er an ti es or al st ar de co ra le li ma se ne ri ch pro ing ed '
               'ly ion ment un ex th ou pa mi lo ver ship ca bu fi go ho ju ke qu wa zy', ' '), 1.3), '')
           FROM generate_series(1, 1 + least(3, floor(ln(i) / 3.2 + random() * 1.6))::int)) AS word
FROM generate_series(1, 3000) i;

CREATE PROCEDURE pg_temp.fill(row_count bigint) LANGUAGE plpgsql AS $$
DECLARE
    words text[] := (SELECT array_agg(word ORDER BY i) FROM vocabulary);
    families text[] := string_to_array(
        '佐藤 鈴木 高橋 田中 伊藤 渡辺 山本 中村 小林 加藤 吉田 山田 佐々木 山口 松本 井上 木村 林 斎藤 清水 '
        '山崎 森 池田 橋本 阿部 石川 山下 中島 石井 小川 前田 岡田 長谷川 藤田 後藤 近藤 村上 遠藤 青木 坂本', ' ');
    name_starts text[] := string_to_array(
        '翔 大 健 美 陽 結 直 真 裕 智 和 優 拓 彩 愛 達 由 恵 浩 千 さく ひな あお ゆう', ' ');
    name_ends text[] := string_to_array('太 輔 一 咲 菜 衣 樹 子 介 也 香 斗 花 人 郎 紀 ら こ き', ' ');
    cities text[] := string_to_array(
        '東京都港区 東京都渋谷区 東京都世田谷区 大阪府大阪市 神奈川県横浜市 愛知県名古屋市 北海道札幌市 '
        '福岡県福岡市 京都府京都市 兵庫県神戸市 宮城県仙台市 広島県広島市 埼玉県川口市 千葉県船橋市 '
        '沖縄県那覇市 静岡県浜松市', ' ');
    statuses text[] := '{delivered,paid,shipped,pending,cancelled,refunded}';
    domains text[] := '{example.com,mail.example.jp,example.org,corp.example.net,mobile.example.ne.jp}';
BEGIN
    INSERT INTO t SELECT
        i,
        1 + floor(power(random(), 2) * 500000),
        CASE WHEN random() >= .05 THEN 1 + floor(power(random(), 4) * 200) END,
        CASE WHEN random() >= .02 THEN round(exp(random() * 11)::numeric, 2) END,
        CASE WHEN random() >= .1 THEN random() * 100 END,
        random() < .8,
        statuses[1 + floor(power(random(), 2) * 6)],
        CASE WHEN random() >= .05 THEN
            words[1 + floor(random() * 3000)] || '.' || words[1 + floor(random() * 3000)]
            || floor(random() * 100) || '@' || domains[1 + floor(power(random(), 2) * 5)] END,
        CASE WHEN random() >= .05 THEN
            families[1 + floor(power(random(), 1.5) * 40)] || ' '
            || name_starts[1 + floor(random() * 24)] || name_ends[1 + floor(random() * 19)]
            || '（' || cities[1 + floor(power(random(), 1.5) * 16)] || '）' END,
        CASE WHEN random() >= .1 THEN (
            SELECT string_agg(CASE WHEN r < .01 THEN '"' || word || '"'
                                   WHEN r < .02 THEN word || E'.\n'
                                   WHEN r < .021 THEN word || E'\\'
                                   WHEN r < .022 THEN word || E'\t'
                                   WHEN r < .08 THEN word || ','
                                   ELSE word END, ' ')
            FROM (SELECT random() AS r, words[floor(exp(random() * ln(3000)))] AS word
                  FROM generate_series(1, 10 + (hashint8(i) & 15) + (i & 3)) OFFSET 0) drawn) END,
        overlay(overlay(md5('u' || i) PLACING '4' FROM 13) PLACING 'a' FROM 17)::uuid,
        CASE WHEN random() >= .15 THEN jsonb_build_object(
            'src', (ARRAY['web', 'ios', 'android', 'api'])[1 + floor(random() * 4)],
            'ver', floor(random() * 40)::int,
            'tags', jsonb_build_array(words[1 + floor(random() * 200)], words[1 + floor(random() * 200)]),
            'gift', random() < .1) END,
        date_trunc('second', timestamp '2023-01-01' + (i * 30 + random() * 30) * interval '1 s'),
        timestamptz '2023-01-01 00:00+00' + (i * 30 + 30 + power(random(), 3) * 2592000) * interval '1 s'
    FROM generate_series(1::bigint, row_count) i;
END $$;

CALL pg_temp.fill(:rows);
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE INDEX ON t (updated_at);
