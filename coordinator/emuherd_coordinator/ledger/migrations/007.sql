-- The hosts of a large crowd send fewer heartbeats.
ALTER TABLE hosts ADD COLUMN silence REAL NOT NULL DEFAULT 60;
