SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.recordings (
    cluster text NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision NOT NULL
);
CREATE TABLE public.runs (
    workload_id bigint NOT NULL,
    admitted_at double precision NOT NULL,
    ended_at double precision,
    number integer NOT NULL,
    estimated boolean NOT NULL,
    unseen boolean NOT NULL,
    ended_by text,
    preemptor_uid text,
    preempted_by text,
    cluster_queue text,
    delegated_to text,
    usage json NOT NULL,
    shrinks json NOT NULL,
    internal json,
    local_queue text,
    reserved_at double precision,
    evicted_at double precision,
    stopped_seconds double precision,
    unready_seconds double precision,
    preemption_reason text,
    unready json
);
CREATE TABLE public.workloads (
    id bigint NOT NULL,
    created_at double precision NOT NULL,
    seen_at double precision NOT NULL,
    ended_at double precision,
    unwatched_since double precision,
    removed_at double precision,
    priority bigint,
    variant boolean NOT NULL,
    worker_copy boolean NOT NULL,
    uid text NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    resource_version text NOT NULL,
    owner_kind text,
    owner_name text,
    local_queue text,
    cluster_queue text,
    outcome text NOT NULL,
    removed_by text,
    reason text,
    labels json NOT NULL,
    evictions json NOT NULL,
    requests json NOT NULL,
    images json NOT NULL,
    message text,
    internal json,
    check_retries integer,
    removed_by_certain boolean,
    intent json,
    reservations json
);
CREATE VIEW public.allocations AS
 SELECT cluster,
    namespace,
    name,
    uid,
    local_queue,
    cluster_queue,
    labels,
    run,
    resource,
    flavor,
    amount,
    estimated,
    started_at,
    ended_at
   FROM ( SELECT w.cluster,
            w.namespace,
            w.name,
            w.uid,
            COALESCE(r.local_queue, w.local_queue) AS local_queue,
            r.cluster_queue,
            w.labels,
            r.number AS run,
            (a.value ->> 0) AS resource,
            (a.value ->> 1) AS flavor,
            ((a.value ->> 2))::double precision AS amount,
            r.estimated,
            GREATEST(r.admitted_at, ((s.value ->> 0))::double precision) AS started_at,
            LEAST(COALESCE((((r.shrinks -> ((s.place - 1))::integer) ->> 0))::double precision, ('1000000000000000000'::numeric)::double precision), COALESCE(r.ended_at, w.ended_at, w.unwatched_since, GREATEST(w.seen_at, COALESCE(( SELECT max(recordings.ended_at) AS max
                   FROM public.recordings
                  WHERE (recordings.cluster = w.cluster)), (0)::double precision)))) AS ended_at
           FROM (public.workloads w
             JOIN public.runs r ON ((r.workload_id = w.id))),
            LATERAL jsonb_array_elements((jsonb_build_array(jsonb_build_array(0, r.usage)) || (r.shrinks)::jsonb)) WITH ORDINALITY s(value, place),
            LATERAL jsonb_array_elements((s.value -> 1)) a(value)
          WHERE ((NOT w.variant) AND ((r.delegated_to IS NULL) OR (NOT (EXISTS ( SELECT 1
                   FROM (public.workloads c
                     JOIN public.runs cr ON ((cr.workload_id = c.id)))
                  WHERE ((c.name = w.name) AND (c.namespace = w.namespace) AND c.worker_copy AND (c.cluster <> w.cluster) AND (c.created_at <= COALESCE(w.ended_at, ('1000000000000000000'::numeric)::double precision)) AND (COALESCE(c.ended_at, ('1000000000000000000'::numeric)::double precision) >= w.created_at) AND (r.unseen OR ((cr.admitted_at <= COALESCE(r.ended_at, ('1000000000000000000'::numeric)::double precision)) AND ((COALESCE(cr.ended_by, ''::text) = 'Finished'::text) OR (COALESCE(cr.ended_at, ('1000000000000000000'::numeric)::double precision) >= LEAST(COALESCE(r.ended_at, ('1000000000000000000'::numeric)::double precision), (r.admitted_at + (60)::double precision))))))))))) AND (NOT (w.worker_copy AND (COALESCE(r.ended_by, ''::text) <> 'Finished'::text) AND ((COALESCE(r.ended_at, ('1000000000000000000'::numeric)::double precision) - r.admitted_at) < (60)::double precision) AND (EXISTS ( SELECT 1
                   FROM (public.workloads m
                     JOIN public.runs mr ON ((mr.workload_id = m.id)))
                  WHERE ((m.name = w.name) AND (m.namespace = w.namespace) AND (m.cluster <> w.cluster) AND (mr.delegated_to IS NOT NULL) AND (abs((r.ended_at - mr.admitted_at)) < (60)::double precision) AND (COALESCE(mr.ended_at, ('1000000000000000000'::numeric)::double precision) > r.ended_at)))))))) stretches
  WHERE (ended_at > started_at);
CREATE TABLE public.byte_resources (
    resource text NOT NULL
);
CREATE TABLE public.forgettings (
    cluster text NOT NULL,
    forgotten_until double precision NOT NULL
);
CREATE TABLE public.kueue_gc_format (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.prunings (
    cluster text NOT NULL,
    pruned_until double precision NOT NULL
);
CREATE TABLE public.quota_periods (
    cluster text NOT NULL,
    cluster_queue text NOT NULL,
    flavor text NOT NULL,
    resource text NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision,
    nominal double precision NOT NULL,
    cohort text,
    all_namespaces boolean NOT NULL
);
CREATE VIEW public.quotas AS
 SELECT cluster,
    cluster_queue,
    cohort,
    flavor,
    resource,
    nominal,
    started_at,
    COALESCE(ended_at, GREATEST(started_at, COALESCE(( SELECT max(recordings.ended_at) AS max
           FROM public.recordings
          WHERE (recordings.cluster = q.cluster)), (0)::double precision))) AS ended_at
   FROM public.quota_periods q;
CREATE TABLE public.store_identity (
    id text NOT NULL
);
CREATE SEQUENCE public.workloads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.workloads_id_seq OWNED BY public.workloads.id;
ALTER TABLE ONLY public.workloads ALTER COLUMN id SET DEFAULT nextval('public.workloads_id_seq'::regclass);
INSERT INTO public.byte_resources VALUES ('example.com/vram');
INSERT INTO public.kueue_gc_format VALUES ('2');
INSERT INTO public.prunings VALUES ('prod', 1772384400);
INSERT INTO public.quota_periods VALUES ('prod', 'gpu', 'a100', 'nvidia.com/gpu', 1772409600, 1772420400, 8, 'research', true);
INSERT INTO public.quota_periods VALUES ('prod', 'gpu', 'a100', 'nvidia.com/gpu', 1772420400, NULL, 16, 'research', true);
INSERT INTO public.quota_periods VALUES ('prod', 'idle', 'h100', 'nvidia.com/gpu', 1772409600, NULL, 4, 'research', true);
INSERT INTO public.recordings VALUES ('prod', 1772409600, 1772582400);
INSERT INTO public.recordings VALUES ('prod', 1772589600, 1772589600);
INSERT INTO public.recordings VALUES ('prod', 1798156800, 1798243200);
INSERT INTO public.recordings VALUES ('worker', 1772409600, 1772582400);
INSERT INTO public.recordings VALUES ('worker', 1772589600, 1772589600);
INSERT INTO public.recordings VALUES ('worker', 1798156800, 1798243200);
INSERT INTO public.recordings VALUES ('lab', 1772409600, 1772582400);
INSERT INTO public.recordings VALUES ('lab', 1772589600, 1772589600);
INSERT INTO public.recordings VALUES ('lab', 1798156800, 1798243200);
INSERT INTO public.runs VALUES (2, 1772413200, 1772420400, 1, false, false, 'Preempted', 'uid-vision-urgent', NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8],["memory","a100",274877906944]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (2, 1772424000, 1772427600, 2, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","h100",4]]', '[[1772425800.0,[["nvidia.com/gpu","h100",2]]]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (3, 1772420400, 1772424000, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (4, 1772517600, 1772521200, 1, true, false, 'Finished', NULL, NULL, 'spot', NULL, '[["nvidia.com/gpu","a100",1]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (6, 1772416800, 1772420400, 1, false, false, 'Preempted', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', '{"stops":[]}', 'first', 1772415000, 1772419500, 0, 900, 'InCohortReclamation', '[[1772416800.0,1772417700.0]]');
INSERT INTO public.runs VALUES (6, 1772431200, 1772434800, 2, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",2],["example.com/vram","a100",85899345920]]', '[]', '{"stops":[[1772424000.0,1772427600.0,"The workload is deactivated"]]}', 'main', 1772431200, NULL, 3600, 0, NULL, '[]');
INSERT INTO public.runs VALUES (8, 1772409600, 1772413200, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (9, 1772409600, NULL, 1, false, false, NULL, NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (10, 1772409600, 1772413200, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (11, 1772413200, 1772416800, 1, true, true, NULL, NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu",null,8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (11, 1772416800, 1772420400.0004427, 2, false, false, 'Preempted', 'u', 'vision/job-urgent', 'gpu', 'w', '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (11, 1772424000, 1772431200, 3, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",3],["memory","a100",68719476736],["cpu","a100",0.1]]', '[[1772427600.0,[["nvidia.com/gpu","a100",1]]],[1772429400.0,[]]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (12, 1798224997, 1798225001, 1, false, false, 'Preempted', '84a2d01b-c57b-4d86-8619-21e6fc496316', NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798224997, 1798225001, 0, 4, 'InClusterQueue', '[[1798224997.0,null]]');
INSERT INTO public.runs VALUES (12, 1798225006, 1798225019, 2, false, false, 'Preempted', 'd8beb8de-e2cd-4280-80d4-98bc6a374717', NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225006, 1798225019, 0, 13, 'InClusterQueue', '[[1798225006.0,null]]');
INSERT INTO public.runs VALUES (12, 1798225026, 1798225030, 3, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225026, NULL, 0, 4, NULL, '[[1798225026.0,1798225030.0]]');
INSERT INTO public.runs VALUES (13, 1798225001, 1798225005, 1, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225001, NULL, 0, 4, NULL, '[[1798225001.0,1798225005.0]]');
INSERT INTO public.runs VALUES (14, 1798225019, 1798225025, 1, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225019, NULL, 0, 6, NULL, '[[1798225019.0,1798225025.0]]');
INSERT INTO public.runs VALUES (15, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 9, NULL, '[[1798225031.0,1798225040.0]]');
INSERT INTO public.runs VALUES (16, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 9, NULL, '[[1798225031.0,1798225040.0]]');
INSERT INTO public.runs VALUES (17, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (18, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (19, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (20, 1798225040, 1798225042, 1, false, false, 'Deleted', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225040, NULL, 0, 2, NULL, '[[1798225040.0,null]]');
INSERT INTO public.runs VALUES (21, 1798225042, 1798225052, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",3.0],["memory","a100",3221225472.0],["nvidia.com/gpu","a100",3.0]]', '[[1798225046.0,[["cpu","a100",2.0],["memory","a100",2147483648.0],["nvidia.com/gpu","a100",2.0]]],[1798225049.0,[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]]]', '{"stops":[]}', 'main', 1798225042, NULL, 0, 10, NULL, '[[1798225042.0,1798225052.0]]');
INSERT INTO public.store_identity VALUES ('093465d2-c253-47a9-8ef9-a90cb4d42ef9');
INSERT INTO public.workloads VALUES (2, 1772409600, 1772427600, 1772427600, NULL, 1772431200, NULL, false, false, 'uid-vision-train', 'prod', 'vision', 'job-train-1f3c2', '7', 'Job', 'train', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{"Preempted":1}', '{"nvidia.com/gpu":8}', '[]', 'Reached the count', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (3, 1772420040, 1772424000, 1772424000, NULL, 1772427600, NULL, false, false, 'uid-vision-urgent', 'prod', 'vision', 'job-urgent-1f3c2', '7', 'Job', 'urgent', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (4, 1772517600, 1772521200, 1772521200, NULL, 1772524800, NULL, false, false, 'uid-speech-broke', 'prod', 'speech', 'job-broke-1f3c2', '7', 'Job', 'broke', 'main', 'spot', 'failed', 'other', 'expired', '{"team":"=cmd|'' /C calc''!A0\u001b[2J"}', '{}', '{}', '[]', '=cmd|'' /C calc''!A0[2J', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (5, 1772553600, 1772553600, NULL, NULL, NULL, NULL, false, false, 'uid-speech-waits', 'prod', 'speech', 'job-waits-1f3c2', '7', 'Job', 'waits', 'night', NULL, 'waiting', NULL, NULL, '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (6, 1772409600, 1772434800, 1772434800, NULL, 1772438400, NULL, false, false, 'uid-a-moved', 'prod', 'a', 'job-moved-1f3c2', '7', 'Job', 'moved', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{"Preempted":1,"AdmissionCheck":1}', '{}', '[]', NULL, '{"byte_resources":["example.com/vram"],"stops":[]}', 1, true, NULL, '[[1772411400.0,1772413200.0,"gpu","first",[["nvidia.com/gpu","a100",8]]]]');
INSERT INTO public.workloads VALUES (7, 1772409600, 1772409600, NULL, NULL, NULL, NULL, false, false, 'uid-a-stopped', 'prod', 'a', 'job-stopped-1f3c2', '7', 'Job', 'stopped', 'main', NULL, 'stopped', NULL, NULL, '{}', '{}', '{}', '[]', NULL, '{"stops":[[1772413200.0,null,"on hold"]]}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (8, 1772409600, 1772413200, 1772413200, NULL, 1772416800, NULL, false, false, 'uid-a-in-doubt', 'prod', 'a', 'job-in-doubt-1f3c2', '7', 'Job', 'in-doubt', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, false, '["expired",1772416800.0,["0123456789ab"]]', NULL);
INSERT INTO public.workloads VALUES (9, 1772409600, 1772409600, NULL, 1772413200, NULL, NULL, false, false, 'uid-a-left', 'prod', 'a', 'job-left-1f3c2', '7', 'Job', 'left', 'main', 'gpu', 'running', NULL, NULL, '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (10, 1772409600, 1772413200, 1772413200, NULL, 1772416800, NULL, true, false, 'uid-a-variant', 'prod', 'a', 'job-variant-1f3c2', '7', 'Job', 'variant', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (11, 1772409600, 1772431200, 1772431200, NULL, 1772434800, -2147483648, false, true, 'uid-rich', 'worker', 'vision', 'job-train-1f3c2', '7', 'Job', 'train', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{"Preempted":2}', '{"cpu":0.1,"huge":1e30}', '["example.com/train:1"]', 'Reached the count', '{"fold":{"format":2,"admitted":true,"unsure_amounts":true,"follows_readiness":true,"earlier_evictions":1,"eviction":"Preempted","pods":2,"past_seconds":3.0,"explained_seconds":3.0,"finished_at":1772431200.0,"finished_as":"succeeded","replaced_at":1772434800.0,"deleted_at":1772434800.0,"gone_at":1772434800.0,"gone_unseen":true,"vanished":true,"deleted_for":"expired","owner_outcome":"succeeded","owner_ended_at":1772431200.0,"label_sources":{"team":1}}}', NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (12, 1798224997, 1798225030.785, 1798225030, NULL, NULL, 1, false, false, 'cd5531cf-2e33-455e-b28c-35e902590d43', 'lab', 'train', 'job-victim-67a03', '410', 'Job', 'victim', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{"Preempted":2}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"earlier_evictions":2,"pods":1,"past_seconds":17,"explained_seconds":17,"finished_at":1798225030.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (13, 1798225001, 1798225006.037, 1798225005, NULL, NULL, 100, false, false, '84a2d01b-c57b-4d86-8619-21e6fc496316', 'lab', 'train', 'job-urgent-1-0a450', '322', 'Job', 'urgent-1', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225005.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (14, 1798225019, 1798225025.573, 1798225025, NULL, NULL, 100, false, false, 'd8beb8de-e2cd-4280-80d4-98bc6a374717', 'lab', 'train', 'job-urgent-2-5ccb3', '387', 'Job', 'urgent-2', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225025.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (15, 1798225031, 1798225041.462, 1798225041, NULL, 1798225041.462, 0, false, false, 'f04d51a5-1f64-4d5a-a378-43d4226767d0', 'lab', 'short', 'job-ttl0-0-fe178', '572', 'Job', 'ttl0-0', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (16, 1798225031, 1798225041.576, 1798225041, NULL, 1798225041.576, 0, false, false, '66248a7c-b819-4b42-b737-bdc1ffcda8ad', 'lab', 'short', 'job-ttl0-1-f00d7', '578', 'Job', 'ttl0-1', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (17, 1798225031, 1798225041.538, 1798225041, NULL, 1798225041.538, 0, false, false, '98a208df-6bdf-4f27-acf2-2507fec9b1f3', 'lab', 'short', 'job-ttl0-2-4bff2', '574', 'Job', 'ttl0-2', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded"}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (18, 1798225031, 1798225041.63, 1798225041, NULL, 1798225041.63, 0, false, false, '0694b2f6-e040-4c6a-ac1d-1762a132ab1d', 'lab', 'short', 'job-ttl0-3-1f4ee', '581', 'Job', 'ttl0-3', 'main', 'short', 'unknown', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'The workload''s owner no longer exists', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"unknown","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (19, 1798225031, 1798225041.556, 1798225041, NULL, 1798225041.556, 0, false, false, '66a73380-4402-4566-97ca-53579103ca13', 'lab', 'short', 'job-ttl0-4-5a517', '576', 'Job', 'ttl0-4', 'main', 'short', 'unknown', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'The workload''s owner no longer exists', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"unknown"}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (20, 1798225040, 1798225042.379, 1798225042, NULL, 1798225042.379, 0, false, false, '11649844-a4af-43cd-9eba-63a08901fd04', 'lab', 'short', 'job-cancelled-82208', '595', 'Job', 'cancelled', 'main', 'short', 'cancelled', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', NULL, '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"deleted_at":1798225042.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (21, 1798225042, 1798225052.76, 1798225052, NULL, NULL, 0, false, false, 'e22b104d-8f62-4ac1-8119-dfe3933a592c', 'lab', 'short', 'job-shrinks-b225b', '638', 'Job', 'shrinks', 'main', 'short', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":3.0,"memory":3221225472.0,"nvidia.com/gpu":3.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225052.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
SELECT pg_catalog.setval('public.workloads_id_seq', 21, true);
ALTER TABLE ONLY public.byte_resources
    ADD CONSTRAINT byte_resources_pkey PRIMARY KEY (resource);
ALTER TABLE ONLY public.forgettings
    ADD CONSTRAINT forgettings_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.kueue_gc_format
    ADD CONSTRAINT kueue_gc_format_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.prunings
    ADD CONSTRAINT prunings_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.quota_periods
    ADD CONSTRAINT quota_periods_pkey PRIMARY KEY (cluster, cluster_queue, flavor, resource, started_at);
ALTER TABLE ONLY public.recordings
    ADD CONSTRAINT recordings_pkey PRIMARY KEY (cluster, started_at);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (workload_id, number);
ALTER TABLE ONLY public.store_identity
    ADD CONSTRAINT store_identity_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.workloads
    ADD CONSTRAINT workloads_pkey PRIMARY KEY (id);
CREATE INDEX workloads_by_creation ON public.workloads USING btree (created_at);
CREATE INDEX workloads_by_end ON public.workloads USING btree (ended_at, created_at);
CREATE INDEX workloads_by_name ON public.workloads USING btree (name);
CREATE INDEX workloads_by_namespace ON public.workloads USING btree (namespace, created_at);
CREATE INDEX workloads_by_owner ON public.workloads USING btree (owner_name);
CREATE INDEX workloads_by_removal ON public.workloads USING btree (cluster, removed_at);
CREATE UNIQUE INDEX workloads_by_uid ON public.workloads USING btree (uid);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_workload_id_fkey FOREIGN KEY (workload_id) REFERENCES public.workloads(id) ON DELETE CASCADE;
