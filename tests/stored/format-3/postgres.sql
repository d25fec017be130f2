--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: backoff; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA backoff;


--
-- Name: push(text, anyelement, text, text, text, interval, bigint); Type: FUNCTION; Schema: backoff; Owner: -
--

CREATE FUNCTION backoff.push(queue text, payload anyelement, id text DEFAULT NULL::text, key text DEFAULT NULL::text, ordered_by text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, attempts bigint DEFAULT NULL::bigint) RETURNS text
    LANGUAGE sql
    AS $_$ SELECT backoff.push($1, $2::pg_catalog.text, $3, $4, $5, $6, $7) $_$;


--
-- Name: push(text, text, text, text, text, interval, bigint); Type: FUNCTION; Schema: backoff; Owner: -
--

CREATE FUNCTION backoff.push(queue text, payload text, id text DEFAULT NULL::text, key text DEFAULT NULL::text, ordered_by text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, attempts bigint DEFAULT NULL::bigint) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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


--
-- Name: push_encoded(text); Type: FUNCTION; Schema: backoff; Owner: -
--

CREATE FUNCTION backoff.push_encoded(jobs text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM backoff.push(queue, payload, id, key, ordered_by, delay, attempts) FROM json_to_recordset(jobs::json)
        AS job (queue text, payload text, id text, key text, ordered_by text, delay interval, attempts bigint);
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: format; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.format (
    format bigint NOT NULL
);


--
-- Name: inbox; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.inbox (
    number bigint NOT NULL,
    pushed_in xid8 DEFAULT pg_current_xact_id() NOT NULL,
    due_at bigint NOT NULL,
    attempts bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL,
    key text,
    ordered_by text,
    payload text NOT NULL
)
WITH (vacuum_truncate='false', vacuum_index_cleanup='on', toast.vacuum_truncate='false');

ALTER TABLE ONLY backoff.inbox REPLICA IDENTITY FULL;


--
-- Name: inbox_number_seq; Type: SEQUENCE; Schema: backoff; Owner: -
--

ALTER TABLE backoff.inbox ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME backoff.inbox_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: jobs; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.jobs (
    due_at bigint,
    "position" bigint,
    done_until bigint,
    noted_at bigint,
    token bigint,
    lost bigint DEFAULT 0 NOT NULL,
    pushed_at bigint,
    place bigint,
    rank bigint DEFAULT 0 NOT NULL,
    ended_at bigint,
    attempts bigint,
    queue text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    ordered_by text COLLATE pg_catalog."C",
    state text,
    reason text,
    error bytea,
    failures text[],
    payload bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', vacuum_index_cleanup='on');


--
-- Name: keys; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.keys (
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    turn_at bigint,
    filled bigint,
    spaced_by bigint,
    review_at bigint,
    paused_at bigint,
    paused_for bigint NOT NULL,
    state bytea NOT NULL,
    not_before bigint NOT NULL,
    spacing bigint NOT NULL,
    at_once bigint,
    gap bigint,
    slowed_gap bigint,
    patience bigint,
    probed_at bigint NOT NULL,
    probe text,
    paced_at bigint,
    owed double precision
)
WITH (autovacuum_vacuum_scale_factor='0.02', vacuum_index_cleanup='on');


--
-- Name: leases; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.leases (
    number bigint NOT NULL,
    written_in xid8 DEFAULT pg_current_xact_id() NOT NULL,
    lease_end bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    ids text[] NOT NULL,
    keys text[] NOT NULL,
    tokens bigint[] NOT NULL,
    dues bigint[] NOT NULL
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.02', vacuum_index_cleanup='on');


--
-- Name: queues; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.queues (
    name text NOT NULL COLLATE pg_catalog."C",
    paused_at bigint,
    paused_for bigint DEFAULT 0 NOT NULL
);


--
-- Name: receipts; Type: TABLE; Schema: backoff; Owner: -
--

CREATE TABLE backoff.receipts (
    client text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    ends_at bigint NOT NULL
);


--
-- Data for Name: format; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.format VALUES (3);


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.inbox OVERRIDING SYSTEM VALUE VALUES (1, '786', 1798846583581982, 2, 'inbox', 'unfiled', 'ké', NULL, '"naïve ✓"');


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.jobs VALUES (NULL, 1798846568229247, NULL, NULL, NULL, 0, 1798846568185720, NULL, 0, 1798846568229000, 2, 'mail', 'dead', '', NULL, NULL, 'retries_exhausted', '\x657869742073746174757320333a207265667573656420e29c97', '{"1798846568219 1 \"exit status 3: refused ✗\"","1798846568229 2 \"exit status 3: refused ✗\""}', '\x7b226964223a2264656164222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798846599277383, NULL, NULL, NULL, NULL, 0, 1798846569220672, NULL, 0, NULL, NULL, 'mail', 'retried', '', NULL, 'v1;retries=2;previous=30000;since=1798846569267', NULL, NULL, '{"1798846569276 2 \"exit status 1\""}', '\x7b226964223a2272657472696564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798846600310256, NULL, NULL, NULL, NULL, 0, 1798846570267859, NULL, 0, NULL, NULL, 'mail', 'held', '', NULL, 'v1;retries=0;used=0', NULL, NULL, '{"1798846570309 1 \"exit status 1\""}', '\x7b226964223a2268656c64222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798846571298956, NULL, NULL, NULL, NULL, 0, 1798846571298956, NULL, 0, NULL, NULL, 'mail', 'abandoned', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226162616e646f6e6564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798846572323635, NULL, NULL, NULL, NULL, 0, 1798846572323635, NULL, 0, NULL, NULL, 'mail', 'due', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a22647565222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (4923048972355612, NULL, NULL, NULL, NULL, 0, 1798846572354613, NULL, 0, NULL, NULL, 'mail', 'delayed', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2264656c61796564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798846572387290, NULL, NULL, NULL, NULL, 0, 1798846572387290, NULL, 0, NULL, NULL, 'other', '01a2d39c6762708b88d9c3ccd080c57d', '', NULL, NULL, NULL, NULL, NULL, '\x31');
INSERT INTO backoff.jobs VALUES (NULL, NULL, 4923048972450838, NULL, NULL, 0, 1798846572415901, NULL, 0, 1798846572449839, 1, 'keyed', 'kept', 'ké', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226b657074222c22746f223a226bc3a9227d');
INSERT INTO backoff.jobs VALUES (NULL, 1798846573532008, NULL, NULL, NULL, 0, 1798846573454658, NULL, 0, 1798846573532000, 2, 'keyed', 'dead', 'ké', NULL, NULL, 'retries_exhausted', '\x657869742073746174757320333a207265667573656420e29c97', '{"1798846573514 1 \"exit status 3: refused ✗\"","1798846573532 2 \"exit status 3: refused ✗\""}', '\x7b226964223a2264656164222c22746f223a226bc3a9227d');
INSERT INTO backoff.jobs VALUES (4923048974536708, NULL, NULL, NULL, NULL, 0, 1798846574501667, NULL, 0, NULL, NULL, 'keyed', 'tripped-1', 'down', NULL, 'v1;retries=1', NULL, NULL, '{"1798846574535 1 \"exit status 1\""}', '\x7b226964223a22747269707065642d31222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (4923048974536709, NULL, NULL, NULL, NULL, 0, 1798846574501667, NULL, 0, NULL, NULL, 'keyed', 'tripped-2', 'down', NULL, 'v1;retries=1', NULL, NULL, '{"1798846574535 1 \"exit status 1\""}', '\x7b226964223a22747269707065642d32222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798846575531768, NULL, NULL, NULL, NULL, 0, 1798846575531768, NULL, 0, NULL, NULL, 'keyed', 'abandoned', 'full', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226162616e646f6e6564222c22746f223a2266756c6c227d');
INSERT INTO backoff.jobs VALUES (1798846575531769, NULL, NULL, NULL, NULL, 0, 1798846575531768, NULL, 0, NULL, NULL, 'keyed', 'waiting', 'full', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2277616974696e67222c22746f223a2266756c6c227d');
INSERT INTO backoff.jobs VALUES (1798846576568329, NULL, NULL, NULL, NULL, 0, 1798846576568329, NULL, 0, NULL, NULL, 'keyed', 'probe', 'down', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2270726f6265222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798846576568330, NULL, NULL, NULL, NULL, 0, 1798846576568329, NULL, 0, NULL, NULL, 'keyed', 'behind', 'down', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a22626568696e64222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798846576568331, NULL, NULL, NULL, NULL, 0, 1798846576568329, NULL, 0, NULL, NULL, 'keyed', 'held', 'paused', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2268656c64222c22746f223a22706175736564227d');
INSERT INTO backoff.jobs VALUES (1798846576627200, NULL, NULL, NULL, NULL, 0, 1798846576627199, 1798846576627200, 1, NULL, NULL, 'ordered', 'next', 'b', 'é 1', NULL, NULL, NULL, NULL, '\x7b226964223a226e657874222c22746f223a2262222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (1798846576627201, NULL, NULL, NULL, NULL, 0, 1798846576627199, 1798846576627201, 1, NULL, NULL, 'ordered', 'last', 'a', 'é 1', NULL, NULL, NULL, NULL, '\x7b226964223a226c617374222c22746f223a2261222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (NULL, 1798846576659966, NULL, NULL, NULL, 0, 1798846576627199, 1798846576627199, 0, 1798846576659000, 1, 'ordered', 'first', 'a', 'é 1', NULL, 'retries_exhausted', '\x65786974207374617475732031', '{"1798846576659 1 \"exit status 1\""}', '\x7b226964223a226669727374222c22746f223a2261222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (4923048977691615, NULL, NULL, NULL, NULL, 0, 1798846577656799, 1798846577656799, 0, NULL, NULL, 'ordered', 'refused', 'slowed', '2', 'v1;retries=1', NULL, NULL, '{"1798846577690 1 \"exit status 1\""}', '\x7b226964223a2272656675736564222c22746f223a22736c6f776564222c226f66223a2232227d');


--
-- Data for Name: keys; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.keys VALUES ('mail', '', 1798846572323635, NULL, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('other', '', 1798846572387290, NULL, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'full', NULL, 1, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'down', 1798846576568329, NULL, NULL, 1798850174535709, NULL, 0, '\x6f70656e3b313739383834363537343533313b72756e3d32', 0, 0, NULL, 1857652, 1857652, 200000999, 1798846574535709, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'paused', 1798846576568331, NULL, NULL, 1798850176608913, 1798846576608913, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('ordered', 'slowed', 4923048977691615, NULL, NULL, 1798850177690616, NULL, 0, '\x636c6f7365643b303b6c696d69743d313739383834363537372e363835373738342c313739383834363537372e363835373738342c31302c302c2d312c312c302c302c302c302c313739383834363537372e363835373738342c312c302c302c302c313739383834363537372e363835373738342c302e312c2d312c302c302c2d312c302c302c302c302c302c302c302c302c2d31', 0, 100000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);


--
-- Data for Name: leases; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.leases VALUES (-4361571707519315916, '744', 1798846601332247, 'mail', '{abandoned}', '{""}', '{-8982099172333936753}', '{1798846571298956}');
INSERT INTO backoff.leases VALUES (3472952459346976639, '770', 1798846605555801, 'keyed', '{abandoned}', '{full}', '{-6226834816655452846}', '{1798846575531768}');


--
-- Data for Name: queues; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.queues VALUES ('mail', NULL, 0);
INSERT INTO backoff.queues VALUES ('other', NULL, 0);
INSERT INTO backoff.queues VALUES ('keyed', NULL, 0);
INSERT INTO backoff.queues VALUES ('ordered', 1798846578684834, 0);


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.receipts VALUES ('9becd3f1b9744e43a961f9adb2354137', 1, 1799451971331248);
INSERT INTO backoff.receipts VALUES ('d2e43d389937450cb11fe4cf8033146c', 1, 1799451975554802);


--
-- Name: inbox_number_seq; Type: SEQUENCE SET; Schema: backoff; Owner: -
--

SELECT pg_catalog.setval('backoff.inbox_number_seq', 1, true);


--
-- Name: format format_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (format);


--
-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id, queue);


--
-- Name: keys keys_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key, queue);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (number);


--
-- Name: queues queues_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (name);


--
-- Name: receipts receipts_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (client, number);


--
-- Name: inbox_news; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX inbox_news ON backoff.inbox USING btree (pushed_in, queue);


--
-- Name: inbox_order; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX inbox_order ON backoff.inbox USING btree (queue, number);


--
-- Name: jobs_dead; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_dead ON backoff.jobs USING btree (queue, "position") WHERE ("position" IS NOT NULL);


--
-- Name: jobs_done; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_done ON backoff.jobs USING btree (queue, done_until) WHERE (done_until IS NOT NULL);


--
-- Name: jobs_keyed; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_keyed ON backoff.jobs USING btree (queue, ((due_at + 0))) WHERE (((due_at + 0) IS NOT NULL) AND (key > ''::text));


--
-- Name: jobs_lines; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_lines ON backoff.jobs USING btree (queue, rank, key, due_at) WHERE (due_at IS NOT NULL);


--
-- Name: jobs_noted; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_noted ON backoff.jobs USING btree (queue, noted_at) WHERE (noted_at IS NOT NULL);


--
-- Name: jobs_sequences; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_sequences ON backoff.jobs USING btree (ordered_by, queue, place) WHERE ((ordered_by IS NOT NULL) AND (rank < 2));


--
-- Name: jobs_stuck; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX jobs_stuck ON backoff.jobs USING btree (queue, ordered_by, "position") WHERE ((ordered_by IS NOT NULL) AND (rank = 0) AND ("position" IS NOT NULL));


--
-- Name: keys_full; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX keys_full ON backoff.keys USING btree (queue, filled) WHERE (filled IS NOT NULL);


--
-- Name: keys_reviews; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX keys_reviews ON backoff.keys USING btree (queue, review_at) WHERE (review_at IS NOT NULL);


--
-- Name: keys_spaced; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX keys_spaced ON backoff.keys USING btree (queue, spaced_by) WHERE (spaced_by IS NOT NULL);


--
-- Name: keys_turns; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX keys_turns ON backoff.keys USING btree (queue, turn_at, key) WHERE (turn_at IS NOT NULL);


--
-- Name: leases_news; Type: INDEX; Schema: backoff; Owner: -
--

CREATE INDEX leases_news ON backoff.leases USING btree (queue, written_in);


--
-- Name: FUNCTION push(queue text, payload anyelement, id text, key text, ordered_by text, delay interval, attempts bigint); Type: ACL; Schema: backoff; Owner: -
--

REVOKE ALL ON FUNCTION backoff.push(queue text, payload anyelement, id text, key text, ordered_by text, delay interval, attempts bigint) FROM PUBLIC;


--
-- Name: FUNCTION push(queue text, payload text, id text, key text, ordered_by text, delay interval, attempts bigint); Type: ACL; Schema: backoff; Owner: -
--

REVOKE ALL ON FUNCTION backoff.push(queue text, payload text, id text, key text, ordered_by text, delay interval, attempts bigint) FROM PUBLIC;


--
-- Name: FUNCTION push_encoded(jobs text); Type: ACL; Schema: backoff; Owner: -
--

REVOKE ALL ON FUNCTION backoff.push_encoded(jobs text) FROM PUBLIC;


--
-- PostgreSQL database dump complete
--


