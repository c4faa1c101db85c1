-- Every type, in every layout and as a key, with the less common kinds of constraint.
CREATE TYPE mood AS ENUM ('sad', 'ok', '행복');
CREATE DOMAIN percent AS numeric(5, 2) CHECK (VALUE BETWEEN 0 AND 100);
CREATE SCHEMA shop;

CREATE TABLE sample (
    id serial PRIMARY KEY,
    small smallint DEFAULT -1, medium integer, large bigint NOT NULL DEFAULT 9007199254740993,
    exact numeric, price numeric(8, 2) DEFAULT 1.5, single real, double double precision,
    flag boolean DEFAULT true, words text DEFAULT 'it''s', short varchar(4), padded char(3),
    token uuid, bytes bytea, day date, clock time(2), local timestamp(0), moment timestamptz,
    span interval, address inet, written json, document jsonb DEFAULT '{"a": 1}',
    feeling mood DEFAULT 'ok', share percent,
    numbers integer[] NOT NULL DEFAULT '{}', labels varchar(4)[], amounts numeric(6, 1)[],
    moments timestamptz[], feelings mood[], documents jsonb[], shares percent[],
    CHECK (small IS NULL OR medium IS NULL OR small::bigint + medium <> 3),
    CHECK (length(words) < 20 AND short NOT IN ('x', 'y'))
);
CREATE TABLE sample_json (LIKE sample INCLUDING ALL);
CREATE TABLE sample_map (LIKE sample INCLUDING ALL);

CREATE TABLE by_text (name text PRIMARY KEY, value jsonb NOT NULL DEFAULT '[]');
CREATE TABLE by_many (
    token uuid, moment timestamptz(3), price numeric(6, 2), feeling mood, note text, padded char(3),
    PRIMARY KEY (token, moment, price, feeling)
);
DO $$BEGIN
    EXECUTE format('ALTER TABLE by_many ADD UNIQUE %s (note, padded, feeling)',
                   CASE WHEN current_setting('server_version_num')::int >= 150000 THEN 'NULLS NOT DISTINCT' END);
END$$;
CREATE TABLE only_key (bytes bytea, day date, address inet, PRIMARY KEY (bytes, day, address));
CREATE TABLE no_primary_key (code numeric NOT NULL, rank smallint UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE UNIQUE INDEX ON no_primary_key (code);

CREATE TABLE shop."Order" (
    "번호" bigint GENERATED ALWAYS AS IDENTITY (START WITH 100 INCREMENT BY 10) PRIMARY KEY,
    "Code" varchar(4) UNIQUE,
    "상위" integer REFERENCES shop."Order" ON DELETE CASCADE,
    "select" text REFERENCES by_text ON DELETE SET NULL
);
CREATE TABLE line (
    "order" bigint REFERENCES shop."Order" ON DELETE CASCADE,
    name text,
    day date,
    code text REFERENCES shop."Order" ("Code") ON UPDATE CASCADE ON DELETE SET NULL,
    -- Tested at once, it would pass or fail by the order in which a cascade finds sibling orders on disk.
    other_code varchar(4) REFERENCES shop."Order" ("Code") ON UPDATE RESTRICT DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY ("order", name, day)
);
CREATE TABLE ranged (id integer PRIMARY KEY, sample_id integer REFERENCES sample ON DELETE CASCADE) PARTITION BY RANGE (id);
CREATE TABLE ranged_low PARTITION OF ranged FOR VALUES FROM (MINVALUE) TO (10);
CREATE TABLE ranged_high PARTITION OF ranged FOR VALUES FROM (12) TO (MAXVALUE);
