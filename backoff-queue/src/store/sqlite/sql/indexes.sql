CREATE INDEX jobs_lines ON jobs (queue, key, rank, due_at) WHERE due_at IS NOT NULL;
-- Only for listing jobs in the order that they fall due. The others are in that order in `jobs_lines`.
CREATE INDEX jobs_keyed ON jobs (queue, due_at) WHERE due_at IS NOT NULL AND key > '';
CREATE INDEX jobs_leases ON jobs (queue, lease_end) WHERE lease_end IS NOT NULL;
CREATE INDEX jobs_slots ON jobs (queue, key) WHERE lease_end IS NOT NULL AND key > '';
CREATE INDEX jobs_dead ON jobs (queue, position) WHERE position IS NOT NULL;
CREATE INDEX jobs_done ON jobs (queue, done_until) WHERE done_until IS NOT NULL;
CREATE INDEX jobs_sequences ON jobs (queue, ordered_by, place) WHERE ordered_by IS NOT NULL AND rank < 2;
CREATE INDEX jobs_stuck ON jobs (queue, ordered_by) WHERE ordered_by IS NOT NULL AND rank = 0 AND position IS NOT NULL;

CREATE INDEX keys_turns ON keys (queue, turn_at) WHERE turn_at IS NOT NULL;
CREATE INDEX keys_full ON keys (queue, filled) WHERE filled IS NOT NULL;
CREATE INDEX keys_spaced ON keys (queue, spaced_by) WHERE spaced_by IS NOT NULL;
CREATE INDEX keys_reviews ON keys (queue, review_at) WHERE review_at IS NOT NULL;
