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
