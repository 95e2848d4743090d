-- +goose Up

-- How far the log has been read. Whoever writes to any table first locks this one row.
CREATE TABLE visibility.cursor (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    log       text NOT NULL, -- its identity; empty until history begins
    sequence  bigint NOT NULL,
    digest    bytea NOT NULL,
    time      timestamptz NOT NULL,
    -- The record from which the log has been read without a break.
    joined_sequence bigint NOT NULL,
    joined_time     timestamptz NOT NULL
);
INSERT INTO visibility.cursor VALUES (true, '', 0, '', 'epoch', 0, 'epoch');

-- Spans of which nothing is known. They never overlap.
CREATE TABLE visibility.gaps (
    start_time timestamptz, -- null for all time before the end
    end_time   timestamptz PRIMARY KEY
);

CREATE TABLE visibility.workloads (
    uid           text COLLATE "C" PRIMARY KEY,
    namespace     text COLLATE "C" NOT NULL,
    name          text COLLATE "C" NOT NULL,
    kind          text NOT NULL,
    workload_name text COLLATE "C" NOT NULL,
    local_queue   text NOT NULL,
    creation_time timestamptz NOT NULL,
    deletion_time timestamptz,
    outcome       text NOT NULL,
    pods          integer NOT NULL,
    requests      jsonb NOT NULL, -- by resource: millicores for cpu, and whole units for the rest
    -- Where its timeline has got to, so that it can go on from another log.
    epoch bigint NOT NULL,
    phase text NOT NULL
);
CREATE INDEX ON visibility.workloads (namespace, name);
CREATE INDEX ON visibility.workloads (namespace, workload_name);
CREATE INDEX ON visibility.workloads (deletion_time, uid) WHERE deletion_time IS NOT NULL;
CREATE INDEX ON visibility.workloads (namespace, deletion_time, uid) WHERE deletion_time IS NOT NULL;

CREATE TABLE visibility.events (
    uid           text COLLATE "C" NOT NULL,
    number        bigint NOT NULL, -- from 1, in its workload's timeline
    time          timestamptz NOT NULL,
    sequence      bigint NOT NULL,
    type          text NOT NULL,
    reason        text NOT NULL,
    message       text NOT NULL,
    cluster_queue text NOT NULL,
    grants        jsonb, -- [{flavor, resource, amount}]
    PRIMARY KEY (uid, number)
);

-- Each series in usage: one LocalQueue's part in one ClusterQueue or, with no namespace
-- and name, the whole ClusterQueue.
CREATE TABLE visibility.series (
    cluster_queue text COLLATE "C" NOT NULL,
    namespace     text COLLATE "C" NOT NULL,
    local_queue   text COLLATE "C" NOT NULL,
    PRIMARY KEY (cluster_queue, namespace, local_queue)
);
CREATE INDEX ON visibility.series (namespace, local_queue);

-- A series as it stood at the end of each 5 seconds in which it changed. Both objects hold
-- whole numbers by measure. Until the next row, a measure's integral over all time up to t,
-- in Unix microseconds, is offset + level * t.
CREATE TABLE visibility.usage (
    cluster_queue text COLLATE "C" NOT NULL,
    namespace     text COLLATE "C" NOT NULL,
    local_queue   text COLLATE "C" NOT NULL,
    slot          timestamptz NOT NULL, -- when those seconds begin
    levels        jsonb NOT NULL,
    offsets       jsonb NOT NULL,
    PRIMARY KEY (cluster_queue, namespace, local_queue, slot)
);

-- The longest wait that ended in each 5 seconds, minute, hour and day. Unlike a sum, a
-- maximum cannot be had from two readings.
CREATE TABLE visibility.longest_waits (
    cluster_queue text COLLATE "C" NOT NULL,
    namespace     text COLLATE "C" NOT NULL,
    local_queue   text COLLATE "C" NOT NULL,
    span_seconds  integer NOT NULL,
    start_time    timestamptz NOT NULL,
    seconds       double precision NOT NULL,
    PRIMARY KEY (cluster_queue, span_seconds, start_time, namespace, local_queue)
);
CREATE INDEX ON visibility.longest_waits (namespace, local_queue, span_seconds, start_time);

-- Deletes history before the UTC day of that time, and returns when that day begins.
-- +goose StatementBegin
CREATE FUNCTION visibility.forget(before timestamptz) RETURNS timestamptz STRICT LANGUAGE plpgsql AS $$
DECLARE
    horizon timestamptz;
BEGIN
    SELECT date_trunc('day', least(before, time), 'UTC') INTO horizon FROM visibility.cursor FOR UPDATE;
    WITH old AS (DELETE FROM visibility.workloads WHERE deletion_time < horizon RETURNING uid)
    DELETE FROM visibility.events WHERE uid IN (SELECT uid FROM old);
    DELETE FROM visibility.longest_waits WHERE start_time < horizon;
    -- Each series keeps the row that was in force at the horizon.
    DELETE FROM visibility.usage u USING (
        SELECT cluster_queue, namespace, local_queue, max(slot) AS slot FROM visibility.usage WHERE slot < horizon GROUP BY 1, 2, 3
    ) kept WHERE (u.cluster_queue, u.namespace, u.local_queue) = (kept.cluster_queue, kept.namespace, kept.local_queue) AND u.slot < kept.slot;

    DELETE FROM visibility.gaps WHERE end_time <= horizon;
    UPDATE visibility.gaps SET start_time = horizon WHERE start_time < horizon;
    INSERT INTO visibility.gaps SELECT NULL, horizon WHERE NOT EXISTS (SELECT FROM visibility.gaps WHERE start_time IS NULL);
    RETURN horizon;
END $$;
-- +goose StatementEnd
