-- A column can hold any type, and one row that failed to read would hold up every job.
SELECT rowid, id, CAST(payload AS BLOB), CAST(state AS BLOB),
       min(max(CAST(lost AS INTEGER), 0), 1000) + (token IS NOT NULL AND ?4) AS losses,
       token IS NOT NULL, CAST(visible_at AS INTEGER)
FROM jobs
