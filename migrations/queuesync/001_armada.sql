-- +goose Up

-- The record of the log that the other tables stand at.
CREATE TABLE queuesync.cursor (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    log       text NOT NULL, -- its identity; empty until a log has been read
    sequence  bigint NOT NULL,
    digest    bytea NOT NULL,
    time      timestamptz NOT NULL
);
INSERT INTO queuesync.cursor VALUES (true, '', 0, '', 'epoch');

-- Spans of log time for which changes may be missing.
CREATE TABLE queuesync.gaps (
    start_time timestamptz, -- null for all the time before the ledger
    end_time   timestamptz NOT NULL
);

-- Each Queue resource that exists.
CREATE TABLE queuesync.armada_queues (
    queue      text COLLATE "C" NOT NULL, -- the resource's name too
    namespace  text COLLATE "C" NOT NULL,
    uid        text NOT NULL,
    generation bigint NOT NULL,
    deleting   boolean NOT NULL,
    -- Its Ready condition. Null until queue-sync has judged it.
    observed_generation bigint,
    reason              text,
    message             text,
    -- Whether it owns the queue. If it does not, the rest are null.
    owner         boolean NOT NULL,
    server        text,
    applied       jsonb, -- in the form of the resource's spec; null before the first write
    drift         jsonb, -- as armada_changes.differences; null with no drift, as the next two are
    drift_omitted integer,
    missing       boolean,
    PRIMARY KEY (queue, namespace)
);

-- All that was done to a queue, by Usher or behind its back. No row is ever changed or deleted.
CREATE TABLE queuesync.armada_changes (
    queue    text COLLATE "C" NOT NULL,
    time     timestamptz NOT NULL,
    sequence bigint NOT NULL,
    -- Orders a queue's changes within one record. The last is 0 and the one before it -1,
    -- since a snapshot may have lost the first.
    step        integer NOT NULL,
    log         text NOT NULL,
    namespace   text COLLATE "C" NOT NULL,
    kind        text NOT NULL,
    missing     boolean NOT NULL,
    message     text NOT NULL,
    differences jsonb NOT NULL, -- [{field, before, after}], with null where the field is absent
    omitted     integer NOT NULL, -- how many more fields differed
    -- A log that was rewound uses its sequences again, at later times.
    PRIMARY KEY (queue, time, sequence, step, log)
);
CREATE INDEX ON queuesync.armada_changes (time);

-- Each field of each change.
CREATE VIEW queuesync.armada_differences AS
SELECT queue, time, sequence, step, log, namespace, kind, field, before, after
FROM queuesync.armada_changes, jsonb_to_recordset(differences) AS d(field text, before text, after text);
