-- The ledger's current schema, from which new ledgers are made. To change it, edit this file and
-- add a file to migrations/ that brings existing ledgers to the same text, comments aside.
-- Times are seconds since 1970 on the coordinator's clock. No host's clock is believed.

-- Single values about the whole campaign. stored_values.py lists the keys.
CREATE TABLE facts (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL -- JSON
);

CREATE TABLE jobs (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL, -- JSON of a PinnedJob
    description TEXT -- JSON of a Description, by which results are read without their kind
);

-- What a job was before `emuherd recompute` took it to another revision.
CREATE TABLE former_jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL REFERENCES jobs,
    definition TEXT NOT NULL,
    description TEXT,
    replaced_at REAL NOT NULL
);

CREATE TABLE points (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    tier INTEGER NOT NULL CHECK (tier >= -1),
    role TEXT NOT NULL,
    origin TEXT NOT NULL, -- What submitted it, such as 'design' or 'table'
    parameters TEXT NOT NULL, -- JSON
    CHECK (role = CASE tier WHEN -1 THEN 'verification' WHEN 0 THEN 'holdout' ELSE 'training' END)
);

-- One job at one point, or one realisation of a simulation there.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    point_id INTEGER NOT NULL REFERENCES points,
    job TEXT NOT NULL REFERENCES jobs,
    tier INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0,
    spot_check INTEGER NOT NULL DEFAULT 0, -- A trusted host must compute it
    hurried INTEGER NOT NULL DEFAULT 0, -- It is overdue, so a second host may try it
    failures INTEGER NOT NULL DEFAULT 0,
    trusted_failures INTEGER NOT NULL DEFAULT 0,
    last_failure TEXT,
    -- settlement.py derives the next five from the rest, and from its inputs, attempts and results.
    state TEXT NOT NULL
        CHECK (state IN ('queued', 'running', 'done', 'failed', 'forbidden', 'cancelled')),
    wants TEXT CHECK (wants IN ('first', 'replica', 'trusted')),
    reason TEXT,
    result_id INTEGER REFERENCES results,
    done_at REAL,
    realisation INTEGER NOT NULL DEFAULT 0,
    invited_check INTEGER NOT NULL DEFAULT 0, -- An invited or trusted host must confirm it
    UNIQUE (point_id, job, realisation),
    CHECK (state != 'done' OR result_id IS NOT NULL),
    CHECK (wants IS NULL OR state IN ('queued', 'running'))
);
CREATE INDEX tasks_by_state ON tasks (state, tier, job);
CREATE INDEX tasks_wanting ON tasks (job, wants, tier, id) WHERE wants IS NOT NULL;
CREATE INDEX tasks_by_finish ON tasks (done_at, job) WHERE done_at IS NOT NULL;

CREATE TABLE task_inputs (
    task_id INTEGER NOT NULL REFERENCES tasks,
    position INTEGER NOT NULL,
    input_id INTEGER NOT NULL REFERENCES tasks,
    kept_id INTEGER REFERENCES results, -- Still read, though a trusted host's has replaced it
    PRIMARY KEY (task_id, position)
) WITHOUT ROWID;
CREATE INDEX task_inputs_by_input ON task_inputs (input_id);

-- One invitation is one volunteer. The first is the owner.
CREATE TABLE volunteers (
    id INTEGER PRIMARY KEY,
    name TEXT,
    team TEXT,
    note TEXT,
    invitation TEXT UNIQUE, -- SHA-256 of its secret
    trusted INTEGER NOT NULL DEFAULT 0,
    revoked INTEGER NOT NULL DEFAULT 0,
    invited_at REAL,
    key TEXT -- SHA-256 of the key that identifies one who joined openly
);
CREATE UNIQUE INDEX volunteers_by_key ON volunteers (key);
INSERT INTO volunteers (id, name, trusted) VALUES (1, 'The owner', 1);

-- The first is the machine that holds the folder.
CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    volunteer_id INTEGER NOT NULL REFERENCES volunteers,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'left', 'banned')),
    trusted INTEGER NOT NULL DEFAULT 0,
    token TEXT UNIQUE, -- SHA-256
    queue_password TEXT, -- SHA-256
    abilities TEXT, -- JSON
    seen_at REAL,
    speed REAL NOT NULL DEFAULT 1 CHECK (speed > 0),
    strikes INTEGER NOT NULL DEFAULT 0, -- Wrong results, from all of its volunteer's hosts
    mishaps INTEGER NOT NULL DEFAULT 0, -- Failures and missed deadlines in a row
    resting_until REAL NOT NULL DEFAULT 0,
    quota INTEGER NOT NULL DEFAULT 1000 CHECK (quota > 0), -- Tasks a core a day
    quota_day INTEGER NOT NULL DEFAULT 0,
    quota_used INTEGER NOT NULL DEFAULT 0,
    credit REAL NOT NULL DEFAULT 0,
    recent_credit REAL NOT NULL DEFAULT 0,
    recent_credit_at REAL NOT NULL DEFAULT 0,
    silence REAL NOT NULL DEFAULT 60, -- It is offline once unseen for this long
    CHECK (NOT (trusted AND state = 'banned'))
);
CREATE INDEX hosts_by_volunteer ON hosts (volunteer_id);
INSERT INTO hosts (id, volunteer_id, name, trusted) VALUES (1, 1, 'coordinator', 1);

-- Trust is earned job by job, so that cheap tasks buy none for costly ones. A host's GPUs
-- earn theirs apart from its processor.
CREATE TABLE records (
    host_id INTEGER NOT NULL REFERENCES hosts,
    job TEXT NOT NULL REFERENCES jobs,
    delivered INTEGER NOT NULL DEFAULT 0,
    since_strike INTEGER NOT NULL DEFAULT 0, -- Delivered since it last came under suspicion
    streak INTEGER NOT NULL DEFAULT 0, -- Confirmed since then
    vouched INTEGER NOT NULL DEFAULT 0, -- Whether a trusted host confirmed any of those
    on_gpu INTEGER NOT NULL DEFAULT 0, -- It is of the results that a GPU had any part in
    PRIMARY KEY (host_id, job, on_gpu)
) WITHOUT ROWID;

-- A host's speed at each kind of job, on its processor and on a GPU.
CREATE TABLE speeds (
    host_id INTEGER NOT NULL REFERENCES hosts,
    kind TEXT NOT NULL,
    device TEXT NOT NULL CHECK (device IN ('cpu', 'cuda')),
    speed REAL NOT NULL CHECK (speed > 0),
    PRIMARY KEY (host_id, kind, device)
) WITHOUT ROWID;

CREATE TABLE leases (
    id TEXT PRIMARY KEY,
    host_id INTEGER NOT NULL REFERENCES hosts,
    state TEXT NOT NULL CHECK (state IN ('offered', 'claimed', 'closed')),
    offered_at REAL NOT NULL,
    claimed_at REAL,
    seconds REAL NOT NULL, -- How long that host should take
    deadline REAL NOT NULL,
    device TEXT NOT NULL DEFAULT 'cpu' -- What it is meant for: 'cpu' or 'cuda'
);
CREATE INDEX leases_open ON leases (host_id) WHERE state != 'closed';
CREATE INDEX leases_on_gpus ON leases (host_id) WHERE state != 'closed' AND device = 'cuda';

-- One task in one lease.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    lease_id TEXT NOT NULL REFERENCES leases,
    task_id INTEGER NOT NULL REFERENCES tasks,
    host_id INTEGER NOT NULL REFERENCES hosts,
    state TEXT NOT NULL CHECK (state IN ('open', 'delivered', 'failed', 'lost', 'void')),
    due REAL NOT NULL, -- After this time a second host may try the task
    ended_at REAL,
    seconds REAL,
    failure TEXT,
    progress REAL CHECK (progress BETWEEN 0 AND 1), -- As a simulation last reported it
    CHECK ((state = 'failed') = (failure IS NOT NULL))
);
CREATE INDEX attempts_by_task ON attempts (task_id);
CREATE INDEX attempts_by_lease ON attempts (lease_id);
CREATE UNIQUE INDEX attempts_open ON attempts (task_id, host_id) WHERE state = 'open';

CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    attempt_id INTEGER NOT NULL UNIQUE REFERENCES attempts,
    task_id INTEGER NOT NULL REFERENCES tasks,
    host_id INTEGER NOT NULL REFERENCES hosts,
    digest TEXT NOT NULL, -- SHA-256 of its bytes, which names its file in results/
    platform TEXT, -- As its host described itself then
    standing TEXT NOT NULL CHECK (standing IN ('pending', 'accepted', 'withdrawn')),
    alone INTEGER NOT NULL, -- Its host's record lets it stand without a replica
    confirmed INTEGER NOT NULL DEFAULT 0, -- It has counted towards its host's streak
    doubted INTEGER NOT NULL DEFAULT 0, -- Its host has been caught since
    credit REAL NOT NULL DEFAULT 0,
    accepted_at REAL,
    withdrawn_for TEXT,
    -- A result that was withdrawn for one of the next two reasons keeps its credit.
    superseded INTEGER REFERENCES former_jobs, -- Its job was recomputed
    input_replaced INTEGER NOT NULL DEFAULT 0, -- It is made again from a trusted host's input
    packages TEXT, -- JSON: the version of each pinned package that computed it
    device TEXT, -- 'cpu', 'cuda' or 'mixed', as its host said. An early or restored one has none
    CHECK (standing = 'accepted' OR credit = 0 OR superseded IS NOT NULL OR input_replaced),
    CHECK (standing = 'withdrawn' OR (superseded IS NULL AND NOT input_replaced)),
    CHECK ((standing = 'withdrawn') = (withdrawn_for IS NOT NULL))
);
CREATE INDEX results_by_task ON results (task_id);
CREATE INDEX results_by_host ON results (host_id, standing);
CREATE UNIQUE INDEX results_live ON results (task_id, host_id) WHERE standing != 'withdrawn';

CREATE TABLE result_inputs (
    result_id INTEGER NOT NULL REFERENCES results,
    input_id INTEGER NOT NULL REFERENCES results,
    PRIMARY KEY (input_id, result_id)
) WITHOUT ROWID;

-- Replicas of one task agree unless they are listed here.
CREATE TABLE disputes (
    task_id INTEGER NOT NULL REFERENCES tasks,
    first_id INTEGER NOT NULL REFERENCES results,
    second_id INTEGER NOT NULL REFERENCES results,
    output TEXT NOT NULL,
    difference REAL NOT NULL,
    excused INTEGER NOT NULL DEFAULT 0, -- A glitch of the job explains it, so nobody gets a strike
    PRIMARY KEY (task_id, first_id, second_id),
    CHECK (first_id < second_id)
) WITHOUT ROWID;

CREATE TABLE emulators (
    version INTEGER PRIMARY KEY,
    trained_at REAL NOT NULL,
    fingerprint TEXT NOT NULL, -- Of all that went into it
    digest TEXT NOT NULL, -- SHA-256 of its file
    summary TEXT NOT NULL, -- JSON
    passed_over TEXT, -- Why it didn't become the current one
    marked INTEGER NOT NULL DEFAULT 0, -- A result behind it was withdrawn
    superseded INTEGER NOT NULL DEFAULT 0, -- A job behind it was recomputed
    mark_written INTEGER NOT NULL DEFAULT 0 -- Its file says that it is marked
);

CREATE TABLE emulator_results (
    result_id INTEGER NOT NULL REFERENCES results,
    version INTEGER NOT NULL REFERENCES emulators,
    PRIMARY KEY (result_id, version)
) WITHOUT ROWID;
CREATE INDEX emulator_results_by_version ON emulator_results (version);

CREATE TABLE logins (
    secret TEXT PRIMARY KEY, -- SHA-256
    kind TEXT NOT NULL CHECK (kind IN ('link', 'session', 'reader')),
    expires_at REAL NOT NULL
) WITHOUT ROWID;
