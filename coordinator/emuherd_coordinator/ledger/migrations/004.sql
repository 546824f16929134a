-- A job's results can be read without its installed kind, and computed again under a new revision.

-- JSON. For the jobs that are there already, describe_jobs.py fills it in when the folder is opened.
ALTER TABLE jobs ADD COLUMN description TEXT;

-- What a job was, before `emuherd recompute` took it to another revision.
CREATE TABLE former_jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL REFERENCES jobs,
    definition TEXT NOT NULL, -- JSON
    description TEXT, -- JSON
    replaced_at REAL NOT NULL
);

CREATE TABLE new_results (
    id INTEGER PRIMARY KEY,
    attempt_id INTEGER NOT NULL UNIQUE REFERENCES attempts,
    task_id INTEGER NOT NULL REFERENCES tasks,
    host_id INTEGER NOT NULL REFERENCES hosts,
    digest TEXT NOT NULL,
    platform TEXT, -- As its host described itself then.
    standing TEXT NOT NULL CHECK (standing IN ('pending', 'accepted', 'withdrawn')),
    alone INTEGER NOT NULL, -- Its host's record lets it stand without a replica.
    confirmed INTEGER NOT NULL DEFAULT 0, -- It has counted towards its host's streak.
    doubted INTEGER NOT NULL DEFAULT 0, -- Its host has been caught since.
    credit REAL NOT NULL DEFAULT 0,
    accepted_at REAL,
    withdrawn_for TEXT,
    -- It was withdrawn only because its job was replaced, so it keeps its credit.
    superseded INTEGER REFERENCES former_jobs,
    -- It was withdrawn only to be made again from a trusted host's input, so it keeps its credit.
    input_replaced INTEGER NOT NULL DEFAULT 0,
    CHECK (standing = 'accepted' OR credit = 0 OR superseded IS NOT NULL OR input_replaced),
    CHECK (standing = 'withdrawn' OR (superseded IS NULL AND NOT input_replaced)),
    CHECK ((standing = 'withdrawn') = (withdrawn_for IS NOT NULL))
);
INSERT INTO new_results SELECT *, NULL, 0 FROM results;
DROP TABLE results;
ALTER TABLE new_results RENAME TO results;
CREATE INDEX results_by_task ON results (task_id);
CREATE INDEX results_by_host ON results (host_id, standing);
CREATE UNIQUE INDEX results_live ON results (task_id, host_id) WHERE standing != 'withdrawn';

-- Some of its results have been superseded. They were right for their revision, so it isn't marked.
ALTER TABLE emulators ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;

-- Results of the attempts so far may still wait in workers' outboxes, in an earlier format.
INSERT INTO facts SELECT 'last_early_attempt', coalesce(max(id), 0) FROM attempts;
