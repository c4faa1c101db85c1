-- JSON's null beside NULL, in every layout. An event's `null` is NULL, so JSON's comes from the
-- first rows, from defaults, and from array literals.
CREATE TABLE in_hash (
    id integer PRIMARY KEY, n smallint NOT NULL DEFAULT 0,
    may jsonb DEFAULT 'null', written json DEFAULT 'null', must jsonb NOT NULL DEFAULT 'null', plain jsonb,
    many jsonb[] DEFAULT '{"null",NULL}',
    CHECK (may IS NOT NULL OR n < 5),
    CHECK (written IS NOT NULL OR plain IS NULL OR n <> 1)
);
INSERT INTO in_hash (id, may, written, plain, many)
SELECT n, CASE WHEN n % 2 = 0 THEN 'null'::jsonb END, CASE WHEN n % 3 = 0 THEN 'null'::json END,
       CASE WHEN n % 5 = 0 THEN 'null'::jsonb END, CASE WHEN n % 4 > 0 THEN '{NULL,"null",1}'::jsonb[] END
FROM generate_series(1, 12) n;

CREATE TABLE in_json (LIKE in_hash INCLUDING ALL);
CREATE TABLE in_map (LIKE in_hash INCLUDING ALL);
INSERT INTO in_json TABLE in_hash;
INSERT INTO in_map TABLE in_hash;

-- Maps of one value, which is bare only if it is NOT NULL.
CREATE TABLE bare (name text PRIMARY KEY, value jsonb NOT NULL DEFAULT 'null');
CREATE TABLE wrapped (name text PRIMARY KEY, value jsonb DEFAULT 'null');
INSERT INTO bare VALUES ('a', 'null');
INSERT INTO wrapped VALUES ('a', 'null'), ('b', NULL);
