-- PostgreSQL 17 and later have infinite intervals.
CREATE TABLE ban (
    id serial PRIMARY KEY, length interval DEFAULT 'infinity', served interval NOT NULL DEFAULT '0', earlier interval[],
    CHECK (served <= length)
);
INSERT INTO ban (length, served) VALUES ('infinity', '1 day'), ('0', '-infinity'), ('1 day', '0');
CREATE TABLE ban_json (id integer PRIMARY KEY, length interval, served interval, CHECK (length + served <> '1 day'));
INSERT INTO ban_json SELECT id, length FROM ban;
