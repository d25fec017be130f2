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
    lease_end bigint,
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

INSERT INTO backoff.inbox OVERRIDING SYSTEM VALUE VALUES (1, '786', 1798804711119107, 2, 'inbox', 'unfiled', 'ké', NULL, '"naïve ✓"');


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.jobs VALUES (NULL, NULL, 1798804696524168, NULL, NULL, NULL, 0, 1798804696470935, NULL, 0, 1798804696524000, 2, 'mail', 'dead', '', NULL, NULL, 'retries_exhausted', '\x657869742073746174757320333a207265667573656420e29c97', '{"1798804696511 1 \"exit status 3: refused ✗\"","1798804696524 2 \"exit status 3: refused ✗\""}', '\x7b226964223a2264656164222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798804727531769, NULL, NULL, NULL, NULL, NULL, 0, 1798804697498297, NULL, 0, NULL, NULL, 'mail', 'retried', '', NULL, 'v1;retries=2;previous=30000;since=1798804697524', NULL, NULL, '{"1798804697530 2 \"exit status 1\""}', '\x7b226964223a2272657472696564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798804728562865, NULL, NULL, NULL, NULL, NULL, 0, 1798804698525056, NULL, 0, NULL, NULL, 'mail', 'held', '', NULL, 'v1;retries=0;used=0', NULL, NULL, '{"1798804698561 1 \"exit status 1\""}', '\x7b226964223a2268656c64222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (NULL, 1798804729592916, NULL, NULL, 1798804699591917, -5451393335449520079, 0, 1798804699560017, NULL, 0, NULL, NULL, 'mail', 'abandoned', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226162616e646f6e6564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798804700590399, NULL, NULL, NULL, NULL, NULL, 0, 1798804700590399, NULL, 0, NULL, NULL, 'mail', 'due', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a22647565222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (4923007100615283, NULL, NULL, NULL, NULL, NULL, 0, 1798804700614284, NULL, 0, NULL, NULL, 'mail', 'delayed', '', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2264656c61796564222c2274657874223a226e61c3af766520e29c93227d');
INSERT INTO backoff.jobs VALUES (1798804700637879, NULL, NULL, NULL, NULL, NULL, 0, 1798804700637879, NULL, 0, NULL, NULL, 'other', '01a2d11d7ddd72c0bdd9db6577a9d285', '', NULL, NULL, NULL, NULL, NULL, '\x31');
INSERT INTO backoff.jobs VALUES (NULL, NULL, NULL, 4923007100708621, NULL, NULL, 0, 1798804700661854, NULL, 0, 1798804700707622, 1, 'keyed', 'kept', 'ké', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226b657074222c22746f223a226bc3a9227d');
INSERT INTO backoff.jobs VALUES (NULL, NULL, 1798804701742981, NULL, NULL, NULL, 0, 1798804701691715, NULL, 0, 1798804701742000, 2, 'keyed', 'dead', 'ké', NULL, NULL, 'retries_exhausted', '\x657869742073746174757320333a207265667573656420e29c97', '{"1798804701730 1 \"exit status 3: refused ✗\"","1798804701742 2 \"exit status 3: refused ✗\""}', '\x7b226964223a2264656164222c22746f223a226bc3a9227d');
INSERT INTO backoff.jobs VALUES (4923007102761236, NULL, NULL, NULL, NULL, NULL, 0, 1798804702719645, NULL, 0, NULL, NULL, 'keyed', 'tripped-1', 'down', NULL, 'v1;retries=1', NULL, NULL, '{"1798804702760 1 \"exit status 1\""}', '\x7b226964223a22747269707065642d31222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (4923007102761237, NULL, NULL, NULL, NULL, NULL, 0, 1798804702719645, NULL, 0, NULL, NULL, 'keyed', 'tripped-2', 'down', NULL, 'v1;retries=1', NULL, NULL, '{"1798804702760 1 \"exit status 1\""}', '\x7b226964223a22747269707065642d32222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798804703749783, NULL, NULL, NULL, NULL, NULL, 0, 1798804703749782, NULL, 0, NULL, NULL, 'keyed', 'waiting', 'full', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2277616974696e67222c22746f223a2266756c6c227d');
INSERT INTO backoff.jobs VALUES (NULL, 1798804733786785, NULL, NULL, 1798804703785786, -5464084418669545942, 0, 1798804703749782, NULL, 0, NULL, NULL, 'keyed', 'abandoned', 'full', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a226162616e646f6e6564222c22746f223a2266756c6c227d');
INSERT INTO backoff.jobs VALUES (1798804704776415, NULL, NULL, NULL, NULL, NULL, 0, 1798804704776415, NULL, 0, NULL, NULL, 'keyed', 'probe', 'down', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2270726f6265222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798804704776416, NULL, NULL, NULL, NULL, NULL, 0, 1798804704776415, NULL, 0, NULL, NULL, 'keyed', 'behind', 'down', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a22626568696e64222c22746f223a22646f776e227d');
INSERT INTO backoff.jobs VALUES (1798804704776417, NULL, NULL, NULL, NULL, NULL, 0, 1798804704776415, NULL, 0, NULL, NULL, 'keyed', 'held', 'paused', NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2268656c64222c22746f223a22706175736564227d');
INSERT INTO backoff.jobs VALUES (1798804704821252, NULL, NULL, NULL, NULL, NULL, 0, 1798804704821251, 1798804704821252, 1, NULL, NULL, 'ordered', 'next', 'b', 'é 1', NULL, NULL, NULL, NULL, '\x7b226964223a226e657874222c22746f223a2262222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (1798804704821253, NULL, NULL, NULL, NULL, NULL, 0, 1798804704821251, 1798804704821253, 1, NULL, NULL, 'ordered', 'last', 'a', 'é 1', NULL, NULL, NULL, NULL, '\x7b226964223a226c617374222c22746f223a2261222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (NULL, NULL, 1798804704863281, NULL, NULL, NULL, 0, 1798804704821251, 1798804704821251, 0, 1798804704863000, 1, 'ordered', 'first', 'a', 'é 1', NULL, 'retries_exhausted', '\x65786974207374617475732031', '{"1798804704863 1 \"exit status 1\""}', '\x7b226964223a226669727374222c22746f223a2261222c226f66223a22c3a92031227d');
INSERT INTO backoff.jobs VALUES (4923007105891573, NULL, NULL, NULL, NULL, NULL, 0, 1798804705852418, 1798804705852418, 0, NULL, NULL, 'ordered', 'refused', 'slowed', '2', 'v1;retries=1', NULL, NULL, '{"1798804705890 1 \"exit status 1\""}', '\x7b226964223a2272656675736564222c22746f223a22736c6f776564222c226f66223a2232227d');


--
-- Data for Name: keys; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.keys VALUES ('mail', '', 1798804700590399, NULL, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('other', '', 1798804700637879, NULL, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'full', NULL, 1, NULL, NULL, NULL, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'down', 1798804704776415, NULL, NULL, 1798808302760237, NULL, 0, '\x6f70656e3b313739383830343730323735333b72756e3d32', 0, 0, NULL, 1232007, 1232007, 200000999, 1798804702760237, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('keyed', 'paused', 1798804704776417, NULL, NULL, 1798808304803209, 1798804704803209, 0, '\x', 0, 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO backoff.keys VALUES ('ordered', 'slowed', 4923007105891573, NULL, NULL, 1798808305890574, NULL, 0, '\x636c6f7365643b303b6c696d69743d313739383830343730352e3838343037322c313739383830343730352e3838343037322c31302c302c2d312c312c302c302c302c302c313739383830343730352e3838343037322c312c302c302c302c313739383830343730352e3838343037322c302e312c2d312c302c302c2d312c302c302c302c302c302c302c302c302c2d31', 0, 100000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);


--
-- Data for Name: queues; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.queues VALUES ('mail', NULL, 0);
INSERT INTO backoff.queues VALUES ('other', NULL, 0);
INSERT INTO backoff.queues VALUES ('keyed', NULL, 0);
INSERT INTO backoff.queues VALUES ('ordered', 1798804706882971, 0);


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: backoff; Owner: -
--

INSERT INTO backoff.receipts VALUES ('05031a17a2f54610a411d74dbde45eb5', 1, 1799410099591917);
INSERT INTO backoff.receipts VALUES ('3806215d3d8349a089a3c93dd7105802', 1, 1799410103785786);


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
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id, queue) WITH (fillfactor='45');


--
-- Name: keys keys_pkey; Type: CONSTRAINT; Schema: backoff; Owner: -
--

ALTER TABLE ONLY backoff.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key, queue);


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

CREATE INDEX jobs_stuck ON backoff.jobs USING btree (queue, ordered_by) WHERE ((ordered_by IS NOT NULL) AND (rank = 0) AND ("position" IS NOT NULL));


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


