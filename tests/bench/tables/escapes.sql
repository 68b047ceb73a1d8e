-- Texts of a megabyte in which every fifth byte needs an escape: logs with quoted JSON and paths.
SELECT setseed(0.3);
CREATE TABLE t AS SELECT id, (
    SELECT string_agg(format((ARRAY[
        E'%s\t"%s"\t"C:\\app\\%s\\log"\r\n',
        E'{\\"id\\":%s,\\"key\\":\\"%s\\",\\"n\\":[\\"%s\\"]}\n',
        E'\tat "%s"."%s"\t(\\d+\\.%s)\n'])[1 + floor(random() * 3)],
        floor(random() * 1e6), left(md5(id || ':' || n), 8), floor(random() * 300)), '')
    FROM generate_series(1, 25000) n) AS body
FROM generate_series(1::bigint, :rows) id;
ALTER TABLE t ADD PRIMARY KEY (id);
