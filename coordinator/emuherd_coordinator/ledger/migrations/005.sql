-- JSON: the version of each pinned package that the result's process had imported.
-- Earlier results didn't say.
ALTER TABLE results ADD COLUMN packages TEXT;

-- A glitch of the job's own would explain it, so the host that loses it gets no strike.
ALTER TABLE disputes ADD COLUMN excused INTEGER NOT NULL DEFAULT 0;

-- Strikes are the volunteer's, and each of their hosts carries them all.
CREATE TEMP TABLE totals AS SELECT volunteer_id AS id, sum(strikes) AS total FROM hosts GROUP BY 1;
UPDATE hosts SET strikes = (SELECT total FROM totals WHERE totals.id = volunteer_id);
DROP TABLE totals;

-- The result that the task goes on reading, after a trusted host's has taken that one's place.
ALTER TABLE task_inputs ADD COLUMN kept_id INTEGER REFERENCES results;

-- Volunteers who joined openly can't confirm it: that takes an invited one, or a trusted host.
ALTER TABLE tasks ADD COLUMN invited_check INTEGER NOT NULL DEFAULT 0;

-- SHA-256 of the key by which a volunteer who joined openly is known again. Others have none.
ALTER TABLE volunteers ADD COLUMN key TEXT;
CREATE UNIQUE INDEX volunteers_by_key ON volunteers (key);
-- So far, only a note showed who had joined openly. Their workers had no key, so none fits these.
UPDATE volunteers SET key = hex(randomblob(32)) WHERE note = 'joined openly' AND NOT trusted;
