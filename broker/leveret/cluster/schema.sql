-- Each change is one call of a function, so that a node which freezes between two statements
-- holds no lock.

CREATE SCHEMA IF NOT EXISTS leveret;

CREATE TABLE leveret.cluster (
    format integer NOT NULL,
    secret bytea NOT NULL,  -- by which nodes know each other
    catalog_version bigint NOT NULL DEFAULT 0
);

CREATE TABLE leveret.entries (
    kind text,
    key text,
    value text NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX ON leveret.entries (version);

CREATE TABLE leveret.nodes (
    id text PRIMARY KEY,  -- PROCESS-LEASE, so it is new with each lease
    host text NOT NULL,
    port integer NOT NULL,
    tls boolean NOT NULL,
    lease_until timestamptz NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE leveret.journals (
    id text PRIMARY KEY,
    listed boolean NOT NULL DEFAULT false,  -- whether a vhost has it yet
    doomed boolean NOT NULL DEFAULT false,  -- whether it is being removed
    owner text REFERENCES leveret.nodes ON DELETE SET NULL,
    wanted_by text REFERENCES leveret.nodes ON DELETE SET NULL,
    epoch bigint NOT NULL DEFAULT 0,
    head bigint NOT NULL DEFAULT 0  -- the position of the next batch
) WITH (fillfactor = 10);

-- Each segment's batches are in a table of their own. Dropping that frees its space at once.
CREATE TABLE leveret.segments (
    journal text REFERENCES leveret.journals,
    start bigint,
    PRIMARY KEY (journal, start)
);

CREATE FUNCTION leveret.table_of(journal text, start bigint) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT format('leveret.%I', 'segment_' || journal || '_' || to_hex(start))
$$;

CREATE FUNCTION leveret.add_segment(journal text, start bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO leveret.segments VALUES (journal, start);
    EXECUTE format(
        'CREATE TABLE %1$s (position bigint NOT NULL, data bytea NOT NULL)
             WITH (autovacuum_enabled = false, toast.autovacuum_enabled = false);
         ALTER TABLE %1$s ALTER data SET STORAGE EXTERNAL',
        leveret.table_of(journal, start));
END $$;

CREATE FUNCTION leveret.remove_segment(journal_id text, first bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM leveret.segments WHERE journal = journal_id AND start = first;
    EXECUTE 'DROP TABLE IF EXISTS ' || leveret.table_of(journal_id, first);
END $$;

-- For a journal that no vhost has yet.
CREATE FUNCTION leveret.put_segment(journal text, start bigint, data bytea) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO leveret.journals AS j (id, head) VALUES (journal, start + length(data))
        ON CONFLICT (id) DO UPDATE SET head = excluded.head WHERE NOT j.listed AND NOT j.doomed;
    IF NOT FOUND THEN
        RAISE 'journal % is already in use', journal;
    END IF;
    PERFORM leveret.add_segment(journal, start);
    EXECUTE format('INSERT INTO %s VALUES ($1, $2)', leveret.table_of(journal, start))
        USING start, data;
END $$;

-- Fences off whatever is still on its way from an earlier epoch.
CREATE FUNCTION leveret.open_journal(journal text, node text, OUT epoch bigint, OUT head bigint)
LANGUAGE sql AS $$
    UPDATE leveret.journals SET epoch = epoch + 1 WHERE id = journal AND owner = node
    RETURNING epoch, head
$$;

CREATE FUNCTION leveret.append(
    journal text, node text, own_epoch bigint, start bigint, at bigint, data bytea, last boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE leveret.journals SET head = at + length(data)
        WHERE id = journal AND owner = node AND epoch = own_epoch AND head = at;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    EXECUTE format('INSERT INTO %s VALUES ($1, $2)', leveret.table_of(journal, start))
        USING at, data;
    IF last THEN
        PERFORM leveret.add_segment(journal, at + length(data));
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION leveret.drop_segment(journal text, node text, own_epoch bigint, start bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leveret.journals WHERE id = journal AND owner = node AND epoch = own_epoch
        FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM leveret.remove_segment(journal, start);
    RETURN true;
END $$;

-- False if the catalog has changed since that version. A null value removes its entry.
CREATE FUNCTION leveret.change_catalog(since bigint, kinds text[], keys text[], vals text[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE leveret.cluster SET catalog_version = since + 1 WHERE catalog_version = since;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM leveret.entries WHERE (kind, key) IN (SELECT * FROM unnest(kinds, keys));
    INSERT INTO leveret.entries
        SELECT *, since + 1 FROM unnest(kinds, keys, vals) AS c (k, n, v) WHERE v IS NOT NULL;
    RETURN true;
END $$;

-- Keeps the journals that are named, and dooms all others.
CREATE FUNCTION leveret.list_journals(ids text[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT count(*) FROM leveret.journals WHERE id = ANY (ids) AND NOT doomed)
        < cardinality(ids)
    THEN
        RAISE 'the journal of a vhost is missing';
    END IF;
    UPDATE leveret.journals SET listed = true WHERE id = ANY (ids) AND NOT listed;
    UPDATE leveret.journals SET doomed = true, listed = false, owner = NULL, wanted_by = NULL
        WHERE id <> ALL (ids) AND NOT doomed;
    RETURN true;
END $$;

-- Removes part of a doomed journal, since a transaction can lock only so many tables. False if
-- there is none.
CREATE FUNCTION leveret.sweep() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    chosen text := (SELECT id FROM leveret.journals WHERE doomed LIMIT 1 FOR UPDATE);
BEGIN
    PERFORM leveret.remove_segment(chosen, start)
        FROM (SELECT start FROM leveret.segments WHERE journal = chosen LIMIT 16) AS part;
    IF NOT FOUND THEN
        DELETE FROM leveret.journals WHERE id = chosen;
    END IF;
    RETURN chosen IS NOT NULL;
END $$;

-- A process that has lost its lease takes a new one, and keeps whatever nobody has taken from it.
CREATE FUNCTION leveret.take_lease(
    node text, host text, port integer, tls boolean, term interval
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    earlier text[];
BEGIN
    PERFORM pg_advisory_xact_lock('leveret.nodes'::regclass::bigint);
    earlier := ARRAY(
        SELECT id FROM leveret.nodes WHERE split_part(id, '-', 1) = split_part(node, '-', 1));
    INSERT INTO leveret.nodes VALUES (node, host, port, tls, clock_timestamp() + term);
    IF cardinality(earlier) > 0 THEN
        UPDATE leveret.journals SET owner = node WHERE owner = ANY (earlier);
        DELETE FROM leveret.nodes WHERE id = ANY (earlier);
        -- Nobody had ended its lease, so the database was away. The others get time to return.
        UPDATE leveret.nodes SET lease_until = clock_timestamp() + term
            WHERE lease_until < clock_timestamp() + term / 3;
    END IF;
END $$;

-- Ends leases that have run out, and finds an owner for each journal that has none.
CREATE FUNCTION leveret.arbitrate() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lapsed text;
    orphan record;
BEGIN
    PERFORM pg_advisory_xact_lock('leveret.nodes'::regclass::bigint);
    FOR lapsed IN SELECT id FROM leveret.nodes WHERE lease_until < clock_timestamp() LOOP
        -- It may have been cut off in the middle of sending a statement.
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = 'leveret ' || lapsed AND usename = current_user
            AND pid <> pg_backend_pid();
        DELETE FROM leveret.nodes WHERE id = lapsed AND lease_until < clock_timestamp();
    END LOOP;
    FOR orphan IN SELECT id FROM leveret.journals WHERE listed AND owner IS NULL ORDER BY id LOOP
        UPDATE leveret.journals SET wanted_by = NULL, owner = coalesce(wanted_by, (
            SELECT n.id FROM leveret.nodes n LEFT JOIN leveret.journals j ON j.owner = n.id
            GROUP BY n.id ORDER BY count(j.id), n.host, n.port LIMIT 1
        )) WHERE id = orphan.id AND listed;
    END LOOP;
END $$;

CREATE FUNCTION leveret.survey() RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM leveret.nodes WHERE lease_until < clock_timestamp())
        OR EXISTS (SELECT FROM leveret.journals WHERE listed AND owner IS NULL)
    THEN
        PERFORM leveret.arbitrate();
    END IF;
    RETURN (SELECT json_build_object(
        'catalog_version', catalog_version,
        'members', (SELECT coalesce(json_object_agg(id, n ORDER BY lease_until), '{}')
                    FROM leveret.nodes n),
        'owners', (SELECT coalesce(json_object_agg(id, owner), '{}')
                   FROM leveret.journals WHERE owner IS NOT NULL),
        'moves', (SELECT coalesce(json_object_agg(id, wanted_by), '{}')
                  FROM leveret.journals WHERE wanted_by <> owner)
    ) FROM leveret.cluster);
END $$;
