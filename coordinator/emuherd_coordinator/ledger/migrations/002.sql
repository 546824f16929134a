-- Points gain a third role. SQLite changes a CHECK only by rebuilding its table.

CREATE TABLE new_points (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    tier INTEGER NOT NULL CHECK (tier >= -1),
    role TEXT NOT NULL,
    origin TEXT NOT NULL,
    parameters TEXT NOT NULL, -- JSON
    CHECK (role = CASE tier WHEN -1 THEN 'verification' WHEN 0 THEN 'holdout' ELSE 'training' END)
);
INSERT INTO new_points SELECT * FROM points;
DROP TABLE points;
ALTER TABLE new_points RENAME TO points;
