-- What backoff-queue keeps in PostgreSQL, in format 3. Run it in one transaction.
CREATE SCHEMA backoff;

-- Times are microseconds from 1970, by the server's clock.
CREATE TABLE backoff.format (format bigint PRIMARY KEY);
INSERT INTO backoff.format VALUES (3);

CREATE TABLE backoff.queues (
    name       text COLLATE "C" PRIMARY KEY, -- it has had a push or a pause
    paused_at  bigint,
    paused_for bigint NOT NULL DEFAULT 0
);

-- A job has just one of due_at, position and done_until, which says its state. One that is running keeps its due_at.
CREATE TABLE backoff.jobs (
    due_at     bigint,
    position   bigint,                    -- its place among the dead letters
    done_until bigint,
    noted_at   bigint,                    -- when it joined its line, if that was with a time that was past
    token      bigint,                    -- that of a lease which has run out
    lost       bigint NOT NULL DEFAULT 0,
    pushed_at  bigint,
    place      bigint,
    rank       bigint NOT NULL DEFAULT 0, -- 1 if it is behind others, and 2 if it has left its sequence
    ended_at   bigint,                    -- this, attempts, reason and error are for a job that is dead or done
    attempts   bigint,
    queue      text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL DEFAULT '',
    ordered_by text COLLATE "C",
    state      text,                      -- its retry state; NULL before any failure
    reason     text,
    error      bytea,
    failures   text[],                    -- its history
    payload    bytea NOT NULL,
    -- Each query has just one index that suits it, whatever the statistics say. So the queue comes last here.
    PRIMARY KEY (id, queue)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);

CREATE INDEX jobs_lines ON backoff.jobs (queue, rank, key, due_at) WHERE due_at IS NOT NULL;
-- Only for listing jobs in the order that they fall due, which is why it is of an expression.
CREATE INDEX jobs_keyed ON backoff.jobs (queue, (due_at + 0)) WHERE due_at + 0 IS NOT NULL AND key > '';
CREATE INDEX jobs_noted ON backoff.jobs (queue, noted_at) WHERE noted_at IS NOT NULL;
CREATE INDEX jobs_dead ON backoff.jobs (queue, position) WHERE position IS NOT NULL;
CREATE INDEX jobs_done ON backoff.jobs (queue, done_until) WHERE done_until IS NOT NULL;
CREATE INDEX jobs_sequences ON backoff.jobs (ordered_by, queue, place) WHERE ordered_by IS NOT NULL AND rank < 2;
CREATE INDEX jobs_stuck ON backoff.jobs (queue, ordered_by, position)
    WHERE ordered_by IS NOT NULL AND rank = 0 AND position IS NOT NULL;

-- The jobs that are running. Each has the same place in the four arrays.
CREATE TABLE backoff.leases (
    number     bigint PRIMARY KEY,
    written_in xid8 NOT NULL DEFAULT pg_current_xact_id(),
    lease_end  bigint NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    ids        text[] NOT NULL,
    keys       text[] NOT NULL,
    tokens     bigint[] NOT NULL,
    dues       bigint[] NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);

CREATE INDEX leases_news ON backoff.leases (queue, written_in);

CREATE TABLE backoff.keys (
    queue      text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL, -- '' for the jobs with none
    turn_at    bigint,
    filled     bigint,
    spaced_by  bigint,
    review_at  bigint,
    paused_at  bigint,
    paused_for bigint NOT NULL,
    state      bytea NOT NULL,
    not_before bigint NOT NULL,
    spacing    bigint NOT NULL,
    at_once    bigint,
    gap        bigint,                    -- this and the next two are NULL unless its breaker is open
    slowed_gap bigint,
    patience   bigint,
    probed_at  bigint NOT NULL,
    probe      text,
    paced_at   bigint,
    owed       double precision,
    PRIMARY KEY (key, queue)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);

CREATE INDEX keys_turns ON backoff.keys (queue, turn_at, key) WHERE turn_at IS NOT NULL;
CREATE INDEX keys_full ON backoff.keys (queue, filled) WHERE filled IS NOT NULL;
CREATE INDEX keys_spaced ON backoff.keys (queue, spaced_by) WHERE spaced_by IS NOT NULL;
CREATE INDEX keys_reviews ON backoff.keys (queue, review_at) WHERE review_at IS NOT NULL;

-- A row shows a client that its last transaction was committed, in case it did not hear so.
CREATE TABLE backoff.receipts (
    client  text COLLATE "C",
    number  bigint,
    ends_at bigint NOT NULL,
    PRIMARY KEY (client, number)
);

-- The jobs that were pushed in users' transactions, until a call to their queue files them. It has no unique
-- index, and is never truncated, so a push waits for nothing.
CREATE TABLE backoff.inbox (
    number     bigint GENERATED ALWAYS AS IDENTITY,
    pushed_in  xid8 NOT NULL DEFAULT pg_current_xact_id(),
    due_at     bigint NOT NULL,
    attempts   bigint NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    id         text NOT NULL,
    key        text,
    ordered_by text,
    payload    text NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false, vacuum_index_cleanup = on);

ALTER TABLE backoff.inbox REPLICA IDENTITY FULL;
CREATE INDEX inbox_order ON backoff.inbox (queue, number);
CREATE INDEX inbox_news ON backoff.inbox (pushed_in, queue);

-- Pushes a job, and returns its id.
CREATE FUNCTION backoff.push(
    queue text, payload text, id text DEFAULT NULL, key text DEFAULT NULL, ordered_by text DEFAULT NULL,
    delay interval DEFAULT NULL, attempts bigint DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now bigint := extract(epoch FROM clock_timestamp()) * 1000000;
    fault text := CASE
        WHEN queue IS NULL OR octet_length(queue) NOT BETWEEN 1 AND 100 OR queue COLLATE "C" ~ '[^A-Za-z0-9_.:-]'
            THEN 'a queue''s name is 1 to 100 ASCII letters, digits, `_`, `-`, `.` and `:`'
        WHEN octet_length(id) NOT BETWEEN 1 AND 256 OR id COLLATE "C" ~ E'[\\x01-\\x1f\\x7f-\\x9f]'
            THEN 'a job''s id is 1 to 256 bytes, with no control character'
        WHEN octet_length(key) NOT BETWEEN 1 AND 256 THEN 'a key is 1 to 256 bytes'
        WHEN octet_length(ordered_by) NOT BETWEEN 1 AND 256 THEN 'an order''s value is 1 to 256 bytes'
        WHEN extract(epoch FROM delay) > 36500 * 86400::bigint THEN 'the delay is longer than the limit of 100 years'
        WHEN attempts NOT BETWEEN 0 AND 4294967295 THEN 'the attempts are 0 to 4294967295'
        WHEN payload IS NULL THEN 'the payload is NULL'
        WHEN octet_length(payload) > 1048576
            THEN 'the payload is past the limit of 1048576 bytes; store it elsewhere and push a reference'
    END;
BEGIN
    IF fault IS NULL AND payload::json IS NOT NULL AND octet_length(payload) > 255
        AND octet_length(payload) - octet_length(translate(payload, '[{', '')) > 127
    THEN
        SELECT 'the payload is nested more than 127 deep, so no worker could read it' INTO fault FROM (
            SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ROWS UNBOUNDED PRECEDING) AS depth
            FROM unnest(string_to_array(regexp_replace(
                regexp_replace(regexp_replace(payload, E'\\\\.', '', 'g'), '"[^"]*"', '', 'g'), '[^][{}]+', '', 'g'
            ), NULL)) AS bracket
        ) AS depths WHERE depth > 127 LIMIT 1;
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    END IF;

    id := coalesce(id, lpad(to_hex(now / 1000), 12, '0') || right(replace(gen_random_uuid()::text, '-', ''), 20));
    INSERT INTO backoff.inbox (due_at, attempts, queue, id, key, ordered_by, payload)
    VALUES (now + coalesce(ceil(extract(epoch FROM greatest(delay, '0')) * 1000000), 0), coalesce(attempts, 0), queue, id, key, ordered_by, payload);

    -- Transactions that notify commit one at a time, and cannot be prepared. So only one does so at once,
    -- and workers find the other jobs by looking.
    IF current_setting('max_prepared_transactions') = '0' AND pg_try_advisory_xact_lock(1651205746, hashtext(queue)) THEN
        PERFORM pg_notify('backoff', queue);
    END IF;
    RETURN id;
END $$;

-- The same, for a payload of the type json or jsonb.
CREATE FUNCTION backoff.push(
    queue text, payload anyelement, id text DEFAULT NULL, key text DEFAULT NULL, ordered_by text DEFAULT NULL,
    delay interval DEFAULT NULL, attempts bigint DEFAULT NULL
) RETURNS text LANGUAGE sql AS $$ SELECT backoff.push($1, $2::pg_catalog.text, $3, $4, $5, $6, $7) $$;

-- Pushes the jobs that `Queue::encode` has written.
CREATE FUNCTION backoff.push_encoded(jobs text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM backoff.push(queue, payload, id, key, ordered_by, delay, attempts) FROM json_to_recordset(jobs::json)
        AS job (queue text, payload text, id text, key text, ordered_by text, delay interval, attempts bigint);
END $$;

REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA backoff FROM PUBLIC;
