-- A marked version's file says so, and `digest` is then that of the marked file.
ALTER TABLE emulators ADD COLUMN mark_written INTEGER NOT NULL DEFAULT 0;
