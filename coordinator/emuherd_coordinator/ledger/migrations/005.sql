-- JSON: the version of each pinned package that the result's process had imported.
-- Earlier results didn't say.
ALTER TABLE results ADD COLUMN packages TEXT;

-- A glitch of the job's own would explain it, so the host that loses it gets no strike.
ALTER TABLE disputes ADD COLUMN excused INTEGER NOT NULL DEFAULT 0;

-- Strikes are the volunteer's, and each of their hosts carries them all.
CREATE TEMP TABLE totals AS SELECT volunteer_id AS id, sum(strikes) AS total FROM hosts GROUP BY 1;
UPDATE hosts SET strikes = (SELECT total FROM totals WHERE totals.id = volunteer_id);
DROP TABLE totals;
