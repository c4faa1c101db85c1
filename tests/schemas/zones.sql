-- A database whose time zone has daylight saving, and CHECKs whose results depend on the zone.
DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), 'America/New_York'); END$$;

CREATE TABLE compared (
    id serial PRIMARY KEY, moment timestamptz DEFAULT now(), local timestamp DEFAULT now(), day date DEFAULT current_date,
    CONSTRAINT with_timestamp CHECK (moment >= local),
    CONSTRAINT with_date CHECK (day <= moment)
);
CREATE TABLE converted (
    id serial PRIMARY KEY, moment timestamptz, local timestamp, day date, clock time DEFAULT localtime,
    CONSTRAINT to_date CHECK (moment::date <> day),
    CONSTRAINT to_timestamp CHECK (moment::timestamp <> local),
    CONSTRAINT from_timestamp CHECK (local::timestamptz <> '2026-11-01 06:30+00'),
    CONSTRAINT from_date CHECK (day::timestamptz <> '2026-03-09 04:00+00')
);
CREATE TABLE lease (
    starts timestamptz PRIMARY KEY, ends timestamptz, renewed timestamptz, reminders timestamptz[],
    CONSTRAINT not_a_day CHECK (ends <> starts + interval '1 day'),
    CONSTRAINT within_a_month CHECK (renewed - interval '1 mon' < starts)
);
