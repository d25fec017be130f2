-- The position follows the clock, so that it never goes back when the newest letters are purged.
-- It counts in microseconds, or a burst of letters would run ahead of the clock.
UPDATE jobs
SET visible_at = NULL, token = NULL, lost = 0, state = NULL,
    died_at = ?4, attempts = ?5, reason = ?6, error = ?7,
    position = max(?4 * 1000, 1 + ifnull(
        (SELECT max(position) FROM jobs WHERE queue = ?1 AND position IS NOT NULL), 0))
