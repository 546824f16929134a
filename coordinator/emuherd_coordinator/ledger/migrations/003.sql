-- A simulation has a task for each realisation at a point, and reports how far it has got.

CREATE TABLE new_tasks (
    id INTEGER PRIMARY KEY,
    point_id INTEGER NOT NULL REFERENCES points,
    job TEXT NOT NULL REFERENCES jobs,
    tier INTEGER NOT NULL,
    -- What has been asked of it, and what has befallen it.
    cancelled INTEGER NOT NULL DEFAULT 0,
    spot_check INTEGER NOT NULL DEFAULT 0,
    hurried INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    trusted_failures INTEGER NOT NULL DEFAULT 0,
    last_failure TEXT,
    -- What follows from that, and from its inputs, attempts and results. See settlement.py.
    state TEXT NOT NULL
        CHECK (state IN ('queued', 'running', 'done', 'failed', 'forbidden', 'cancelled')),
    wants TEXT CHECK (wants IN ('first', 'replica', 'trusted')),
    reason TEXT,
    result_id INTEGER REFERENCES results,
    done_at REAL,
    realisation INTEGER NOT NULL DEFAULT 0,
    UNIQUE (point_id, job, realisation),
    CHECK (state != 'done' OR result_id IS NOT NULL),
    CHECK (wants IS NULL OR state IN ('queued', 'running'))
);
INSERT INTO new_tasks SELECT *, 0 FROM tasks;
DROP TABLE tasks;
ALTER TABLE new_tasks RENAME TO tasks;
CREATE INDEX tasks_by_state ON tasks (state, tier, job);
CREATE INDEX tasks_wanting ON tasks (job, wants, tier, id) WHERE wants IS NOT NULL;
CREATE INDEX tasks_by_finish ON tasks (done_at, job) WHERE done_at IS NOT NULL;

ALTER TABLE attempts ADD COLUMN progress REAL CHECK (progress BETWEEN 0 AND 1);
