-- Simulations run on GPUs too.
CREATE TABLE speeds (
    host_id INTEGER NOT NULL REFERENCES hosts,
    kind TEXT NOT NULL,
    device TEXT NOT NULL CHECK (device IN ('cpu', 'cuda')),
    speed REAL NOT NULL CHECK (speed > 0),
    PRIMARY KEY (host_id, kind, device)
) WITHOUT ROWID;
ALTER TABLE leases ADD COLUMN device TEXT NOT NULL DEFAULT 'cpu';
CREATE INDEX leases_on_gpus ON leases (host_id) WHERE state != 'closed' AND device = 'cuda';
ALTER TABLE results ADD COLUMN device TEXT;
ALTER TABLE records RENAME TO old_records;
CREATE TABLE records (
    host_id INTEGER NOT NULL REFERENCES hosts,
    job TEXT NOT NULL REFERENCES jobs,
    delivered INTEGER NOT NULL DEFAULT 0,
    since_strike INTEGER NOT NULL DEFAULT 0,
    streak INTEGER NOT NULL DEFAULT 0,
    vouched INTEGER NOT NULL DEFAULT 0,
    on_gpu INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (host_id, job, on_gpu)
) WITHOUT ROWID;
INSERT INTO records
SELECT host_id, job, delivered, since_strike, streak, vouched, 0 FROM old_records;
DROP TABLE old_records;
