-- Tables of 900 columns, which events often set all at once.
DO $$BEGIN
    EXECUTE format('CREATE TABLE wide (id integer PRIMARY KEY, %s)', (
        SELECT string_agg(format('c%s %s', n, (ARRAY['integer', 'smallint', 'boolean', 'varchar(4)'])[n % 4 + 1]), ', ')
        FROM generate_series(1, 900) n));
END$$;
INSERT INTO wide (id) SELECT generate_series(1, 8);
CREATE TABLE wide_json (LIKE wide INCLUDING ALL);
INSERT INTO wide_json TABLE wide;
