-- PostgreSQL 18 and later have constraints that are declared and never tested.
CREATE TABLE parent (
    id integer PRIMARY KEY, code smallint UNIQUE, n integer,
    CONSTRAINT ignored CHECK (n < 2) NOT ENFORCED,
    CONSTRAINT tested CHECK (n <> 10)
);
CREATE TABLE child (
    id serial PRIMARY KEY,
    cascading integer REFERENCES parent ON DELETE CASCADE NOT ENFORCED,
    nulling smallint REFERENCES parent (code) ON UPDATE CASCADE ON DELETE SET NULL NOT ENFORCED,
    restricting integer REFERENCES parent ON DELETE RESTRICT NOT ENFORCED,
    tested integer REFERENCES parent ON DELETE SET NULL
);
INSERT INTO child (cascading) VALUES (999);
