-- A database with one role that runs sweeps and one that can only read. As a superuser:
--
--   psql -v database=randsat -f db/roles.sql
--   psql -c '\password randsat_writer' -c '\password randsat_reader'
--
-- The writer's first run makes the tables.
CREATE ROLE randsat_writer LOGIN;
CREATE ROLE randsat_reader LOGIN;
CREATE DATABASE :"database" OWNER randsat_writer ENCODING 'UTF8' TEMPLATE template0;

\connect :"database"

REVOKE ALL ON DATABASE :"database" FROM PUBLIC;
GRANT CONNECT ON DATABASE :"database" TO randsat_reader;
REVOKE ALL ON SCHEMA public FROM PUBLIC;
GRANT USAGE, CREATE ON SCHEMA public TO randsat_writer;
GRANT USAGE ON SCHEMA public TO randsat_reader;

-- The writer owns every table. The reader can select from each table and view, including those that a later
-- migration adds or rebuilds, such as `checkpoints`.
ALTER DEFAULT PRIVILEGES FOR ROLE randsat_writer GRANT SELECT ON TABLES TO randsat_reader;
