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
CREATE TABLE public.stretch_keys (
    id integer NOT NULL,
    digest bigint NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    local_queue text,
    cluster_queue text,
    labels json NOT NULL,
    usage json NOT NULL,
    state text NOT NULL,
    estimated boolean NOT NULL,
    evicted boolean NOT NULL,
    knows_readiness boolean NOT NULL,
    knows_reservation boolean NOT NULL,
    knows_retries boolean NOT NULL,
    eviction_reason text,
    not_granted json NOT NULL
);
CREATE TABLE public.stretches (
    workload_id bigint NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision,
    wait double precision,
    run integer NOT NULL,
    number integer NOT NULL,
    key_id integer NOT NULL,
    evictions integer,
    check_retries integer,
    multikueue boolean NOT NULL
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
   FROM ( SELECT k.cluster,
            k.namespace,
            w.name,
            w.uid,
            k.local_queue,
            k.cluster_queue,
            k.labels,
            s.run,
            (a.value ->> 0) AS resource,
            (a.value ->> 1) AS flavor,
            ((a.value ->> 2))::double precision AS amount,
            k.estimated,
            s.started_at,
            COALESCE(s.ended_at, GREATEST(w.seen_at, COALESCE(( SELECT max(recordings.ended_at) AS max
                   FROM public.recordings
                  WHERE (recordings.cluster = k.cluster)), (0)::double precision))) AS ended_at
           FROM ((public.stretches s
             JOIN public.stretch_keys k ON ((k.id = s.key_id)))
             JOIN public.workloads w ON ((w.id = s.workload_id))),
            LATERAL json_array_elements(k.usage) a(value)
          WHERE ((k.state = 'held'::text) AND (NOT ((s.multikueue AND (EXISTS ( SELECT 1
                   FROM (public.workloads mine
                     CROSS JOIN public.workloads other)
                  WHERE ((mine.id = s.workload_id) AND (other.name = mine.name) AND ((other.namespace || ''::text) = mine.namespace) AND (other.cluster <> mine.cluster) AND ((+ other.created_at) <= COALESCE(mine.ended_at, ('1000000000000000000'::numeric)::double precision)) AND (COALESCE(other.ended_at, ('1000000000000000000'::numeric)::double precision) >= mine.created_at) AND other.worker_copy AND (EXISTS ( SELECT 1
                           FROM public.runs my_run,
                            public.runs its_run
                          WHERE ((my_run.workload_id = mine.id) AND (my_run.number = s.run) AND (its_run.workload_id = other.id) AND (my_run.delegated_to IS NOT NULL) AND (my_run.unseen OR ((its_run.admitted_at <= COALESCE(my_run.ended_at, ('1000000000000000000'::numeric)::double precision)) AND ((COALESCE(its_run.ended_by, ''::text) = 'Finished'::text) OR (COALESCE(its_run.ended_at, ('1000000000000000000'::numeric)::double precision) >= COALESCE(my_run.ended_at, ('1000000000000000000'::numeric)::double precision)) OR (its_run.ended_at >= (my_run.admitted_at + (60)::double precision)))))))))))) OR (s.multikueue AND (EXISTS ( SELECT 1
                   FROM (public.workloads mine
                     CROSS JOIN public.workloads other)
                  WHERE ((mine.id = s.workload_id) AND (other.name = mine.name) AND ((other.namespace || ''::text) = mine.namespace) AND (other.cluster <> mine.cluster) AND ((+ other.created_at) <= COALESCE(mine.ended_at, ('1000000000000000000'::numeric)::double precision)) AND (COALESCE(other.ended_at, ('1000000000000000000'::numeric)::double precision) >= mine.created_at) AND mine.worker_copy AND (EXISTS ( SELECT 1
                           FROM public.runs my_run,
                            public.runs its_run
                          WHERE ((my_run.workload_id = mine.id) AND (my_run.number = s.run) AND (its_run.workload_id = other.id) AND (COALESCE(my_run.ended_by, ''::text) <> 'Finished'::text) AND ((my_run.ended_at - my_run.admitted_at) < (60)::double precision) AND (its_run.delegated_to IS NOT NULL) AND (abs((my_run.ended_at - its_run.admitted_at)) < (60)::double precision) AND (COALESCE(its_run.ended_at, ('1000000000000000000'::numeric)::double precision) > my_run.ended_at)))))))))))) held
  WHERE (ended_at > started_at);
CREATE TABLE public.byte_resources (
    resource text NOT NULL
);
CREATE TABLE public.clusters (
    cluster text NOT NULL,
    uid text,
    keep double precision,
    daemon_seen_at double precision,
    label_keys text
);
CREATE TABLE public.forgettings (
    cluster text NOT NULL,
    forgotten_until double precision NOT NULL
);
CREATE TABLE public.kueue_gc_format (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.losses (
    cluster text NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision NOT NULL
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
ALTER TABLE public.stretch_keys ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.stretch_keys_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.waits (
    workload_id bigint NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision,
    first_admitted_at double precision,
    number integer NOT NULL,
    key_id integer NOT NULL,
    multikueue boolean NOT NULL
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
INSERT INTO public.clusters VALUES ('prod', 'uid-kube-system', 'Infinity', 1798243200, '[[],["team"]]');
INSERT INTO public.clusters VALUES ('worker', NULL, 34560000, NULL, NULL);
INSERT INTO public.kueue_gc_format VALUES ('3');
INSERT INTO public.losses VALUES ('prod', 1772582400, 1772586000);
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
INSERT INTO public.runs VALUES (9, 1772413200, 1772442000, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, 1772411400, NULL, NULL, 14400, NULL, '[[1772413200.0,1772427600.0]]');
INSERT INTO public.runs VALUES (10, 1772416800, 1772420400, 1, false, false, 'Finished', NULL, NULL, 'gpu', 'worker', '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (11, 1772409600, NULL, 1, false, false, NULL, NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (12, 1772409600, 1772413200, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (13, 1772413200, 1772416800, 1, true, true, NULL, NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu",null,8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (13, 1772416800, 1772420400.0004427, 2, false, false, 'Preempted', 'u', 'vision/job-urgent', 'gpu', 'w', '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (13, 1772424000, 1772431200, 3, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",3],["memory","a100",68719476736],["cpu","a100",0.1]]', '[[1772427600.0,[["nvidia.com/gpu","a100",1]]],[1772429400.0,[]]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (14, 1772416800, 1772420400, 1, false, false, 'Finished', NULL, NULL, 'gpu', NULL, '[["nvidia.com/gpu","a100",8]]', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.runs VALUES (15, 1798224997, 1798225001, 1, false, false, 'Preempted', '84a2d01b-c57b-4d86-8619-21e6fc496316', NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798224997, 1798225001, 0, 4, 'InClusterQueue', '[[1798224997.0,null]]');
INSERT INTO public.runs VALUES (15, 1798225006, 1798225019, 2, false, false, 'Preempted', 'd8beb8de-e2cd-4280-80d4-98bc6a374717', NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225006, 1798225019, 0, 13, 'InClusterQueue', '[[1798225006.0,null]]');
INSERT INTO public.runs VALUES (15, 1798225026, 1798225030, 3, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225026, NULL, 0, 4, NULL, '[[1798225026.0,1798225030.0]]');
INSERT INTO public.runs VALUES (16, 1798225001, 1798225005, 1, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225001, NULL, 0, 4, NULL, '[[1798225001.0,1798225005.0]]');
INSERT INTO public.runs VALUES (17, 1798225019, 1798225025, 1, false, false, 'Finished', NULL, NULL, 'train', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', '[]', '{"stops":[]}', 'main', 1798225019, NULL, 0, 6, NULL, '[[1798225019.0,1798225025.0]]');
INSERT INTO public.runs VALUES (18, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 9, NULL, '[[1798225031.0,1798225040.0]]');
INSERT INTO public.runs VALUES (19, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 9, NULL, '[[1798225031.0,1798225040.0]]');
INSERT INTO public.runs VALUES (20, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (21, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (22, 1798225031, 1798225041, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225031, NULL, 0, 10, NULL, '[[1798225031.0,1798225041.0]]');
INSERT INTO public.runs VALUES (23, 1798225040, 1798225042, 1, false, false, 'Deleted', NULL, NULL, 'short', NULL, '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', '[]', '{"stops":[]}', 'main', 1798225040, NULL, 0, 2, NULL, '[[1798225040.0,null]]');
INSERT INTO public.runs VALUES (24, 1798225042, 1798225052, 1, false, false, 'Finished', NULL, NULL, 'short', NULL, '[["cpu","a100",3.0],["memory","a100",3221225472.0],["nvidia.com/gpu","a100",3.0]]', '[[1798225046.0,[["cpu","a100",2.0],["memory","a100",2147483648.0],["nvidia.com/gpu","a100",2.0]]],[1798225049.0,[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]]]', '{"stops":[]}', 'main', 1798225042, NULL, 0, 10, NULL, '[[1798225042.0,1798225052.0]]');
INSERT INTO public.store_identity VALUES ('fe7505ec-f9f9-457b-84fb-6166403e35be');
INSERT INTO public.stretch_keys VALUES (1, 4614354809919763553, 'prod', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (2, -8674814485529971354, 'prod', 'a', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (3, -7775825001491965200, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (4, -7404338227897995629, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'reserved', false, false, false, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (5, -6933616567132450801, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (6, -6626878016445349562, 'prod', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'reserved', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (7, -6476588424830471678, 'prod', 'a', 'main', 'gpu', '{"team":"speech"}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (8, -5292683231614032221, 'prod', 'speech', 'night', NULL, '{}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (9, -5051119692355492983, 'prod', 'speech', 'main', 'spot', '{"team":"=cmd|'' /C calc''!A0\u001b[2J"}', '[["nvidia.com/gpu","a100",1]]', 'held', true, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (10, -3791837886422548599, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'held', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (11, -2493844326764997134, 'prod', 'a', 'first', 'gpu', '{}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (12, -2019434845558093651, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8],["memory","a100",274877906944]]', 'event', false, true, false, false, false, 'Preempted', '[]');
INSERT INTO public.stretch_keys VALUES (13, -1891784572983204031, 'prod', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'unready', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (14, -820462447732674935, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'event', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (15, -304785786712419492, 'prod', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (16, 460372947470600784, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","h100",2]]', 'held', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (17, 2352063352565136390, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'event', false, true, true, true, true, 'Preempted', '[]');
INSERT INTO public.stretch_keys VALUES (18, 2620028495686577485, 'prod', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",2],["example.com/vram","a100",85899345920]]', 'held', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (19, 2797222712420690334, 'prod', 'a', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8]]', 'unready', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (20, 3208764649659239262, 'prod', 'a', 'main', 'gpu', '{"team":"speech"}', '[["nvidia.com/gpu","a100",8]]', 'unready', false, false, true, true, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (21, 3906516878205826045, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8],["memory","a100",274877906944]]', 'held', false, true, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (22, 6131911840965350838, 'prod', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","h100",4]]', 'held', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (23, 6953133941011465385, 'prod', 'a', 'main', NULL, '{}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (24, 7819440906247795782, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'unready', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (25, 7834166792370094190, 'prod', 'a', 'first', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'reserved', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (26, 8313086341292395592, 'prod', 'a', 'main', 'gpu', '{}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (27, -7775825001491965200, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[]', 'waiting', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (28, -5865852332715814202, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu",null,8]]', 'held', true, true, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (29, -5416015807114141147, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8]]', 'held', false, true, false, false, false, NULL, '["cpu","huge"]');
INSERT INTO public.stretch_keys VALUES (30, -3387677531530669440, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",3],["memory","a100",68719476736],["cpu","a100",0.1]]', 'held', false, false, false, false, false, NULL, '["huge"]');
INSERT INTO public.stretch_keys VALUES (31, 667303723189819554, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",8]]', 'event', false, true, false, false, false, 'Preempted', '["cpu","huge"]');
INSERT INTO public.stretch_keys VALUES (32, 4614354809919763553, 'worker', 'a', 'main', 'gpu', '{}', '[["nvidia.com/gpu","a100",8]]', 'held', false, false, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (33, 6280314160529496402, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu","a100",1]]', 'held', false, false, false, false, false, NULL, '["huge"]');
INSERT INTO public.stretch_keys VALUES (34, 7760211576384115311, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[["nvidia.com/gpu",null,8]]', 'event', true, true, false, false, false, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (35, 9158909823323544349, 'worker', 'vision', 'main', 'gpu', '{"team":"vision"}', '[]', 'held', false, false, false, false, false, NULL, '["huge"]');
INSERT INTO public.stretch_keys VALUES (36, -8144553853170420890, 'lab', 'train', 'main', 'train', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', 'held', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (37, -4111921440205639859, 'lab', 'train', 'main', 'train', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', 'unready', false, true, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (38, -3510445123833130732, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",3.0],["memory","a100",3221225472.0],["nvidia.com/gpu","a100",3.0]]', 'unready', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (39, 962456729321936235, 'lab', 'train', 'main', 'train', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', 'event', false, true, true, true, true, 'Preempted', '[]');
INSERT INTO public.stretch_keys VALUES (40, 2444125874933474802, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",2.0],["memory","a100",2147483648.0],["nvidia.com/gpu","a100",2.0]]', 'unready', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (41, 4663764266054292203, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",2.0],["memory","a100",2147483648.0],["nvidia.com/gpu","a100",2.0]]', 'held', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (42, 5988980933547582962, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', 'unready', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (43, 6140008876106891840, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",3.0],["memory","a100",3221225472.0],["nvidia.com/gpu","a100",3.0]]', 'held', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (44, 7299100478680527824, 'lab', 'short', 'main', 'short', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",1.0]]', 'held', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (45, 7487896043285101091, 'lab', 'train', 'main', 'train', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', 'unready', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretch_keys VALUES (46, 8838068575714659814, 'lab', 'train', 'main', 'train', '{}', '[["cpu","a100",1.0],["memory","a100",1073741824.0],["nvidia.com/gpu","a100",4.0]]', 'held', false, false, true, true, true, NULL, '[]');
INSERT INTO public.stretches VALUES (2, 1772413200, 1772420400, 3600, 1, 0, 21, NULL, NULL, false);
INSERT INTO public.stretches VALUES (2, 1772420400, 1772420400, NULL, 1, 1, 12, 1, NULL, false);
INSERT INTO public.stretches VALUES (2, 1772424000, 1772425800, 3600, 2, 2, 22, NULL, NULL, false);
INSERT INTO public.stretches VALUES (2, 1772425800, 1772427600, NULL, 2, 3, 16, NULL, NULL, false);
INSERT INTO public.stretches VALUES (3, 1772420400, 1772424000, 360, 1, 0, 5, NULL, NULL, false);
INSERT INTO public.stretches VALUES (4, 1772517600, 1772521200, 0, 1, 0, 9, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772411400, 1772413200, NULL, 0, 0, 4, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772415000, 1772416800, NULL, 1, 1, 25, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772416800, 1772417700, NULL, 1, 2, 24, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772416800, 1772420400, 7200, 1, 3, 10, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772419500, 1772419500, NULL, 1, 4, 17, 1, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772431200, 1772434800, 7200, 2, 5, 18, NULL, NULL, false);
INSERT INTO public.stretches VALUES (6, 1772416800, 1772416800, NULL, 1, 6, 14, NULL, 1, false);
INSERT INTO public.stretches VALUES (8, 1772409600, 1772413200, 0, 1, 0, 1, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772411400, 1772413200, NULL, 1, 0, 6, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772413200, 1772416800, NULL, 1, 1, 13, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772416800, 1772424000, NULL, 1, 2, 19, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772424000, 1772427600, NULL, 1, 3, 20, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772413200, 1772416800, 3600, 1, 4, 15, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772416800, 1772424000, NULL, 1, 5, 2, NULL, NULL, false);
INSERT INTO public.stretches VALUES (9, 1772424000, 1772442000, NULL, 1, 6, 7, NULL, NULL, false);
INSERT INTO public.stretches VALUES (10, 1772416800, 1772420400, 7200, 1, 0, 1, NULL, NULL, true);
INSERT INTO public.stretches VALUES (11, 1772409600, 1772413200, 0, 1, 0, 1, NULL, NULL, false);
INSERT INTO public.stretches VALUES (13, 1772413200, 1772416800, NULL, 1, 0, 28, NULL, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772416800, 1772420400.0004427, NULL, 2, 1, 29, NULL, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772420400.0004427, 1772420400.0004427, NULL, 2, 2, 31, 1, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772424000, 1772427600, 3599.9995572566986, 3, 3, 30, NULL, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772427600, 1772429400, NULL, 3, 4, 33, NULL, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772429400, 1772431200, NULL, 3, 5, 35, NULL, NULL, true);
INSERT INTO public.stretches VALUES (13, 1772413200, 1772413200, NULL, 1, 6, 34, 1, NULL, true);
INSERT INTO public.stretches VALUES (14, 1772416800, 1772420400, 0, 1, 0, 32, NULL, NULL, true);
INSERT INTO public.stretches VALUES (15, 1798224997, 1798225001, NULL, 1, 0, 37, NULL, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798224997, 1798225001, 0, 1, 1, 36, NULL, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225001, 1798225001, NULL, 1, 2, 39, 1, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225006, 1798225019, NULL, 2, 3, 37, NULL, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225006, 1798225019, 5, 2, 4, 36, NULL, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225019, 1798225019, NULL, 2, 5, 39, 1, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225026, 1798225030, NULL, 3, 6, 45, NULL, NULL, false);
INSERT INTO public.stretches VALUES (15, 1798225026, 1798225030, 7, 3, 7, 46, NULL, NULL, false);
INSERT INTO public.stretches VALUES (16, 1798225001, 1798225005, NULL, 1, 0, 45, NULL, NULL, false);
INSERT INTO public.stretches VALUES (16, 1798225001, 1798225005, 0, 1, 1, 46, NULL, NULL, false);
INSERT INTO public.stretches VALUES (17, 1798225019, 1798225025, NULL, 1, 0, 45, NULL, NULL, false);
INSERT INTO public.stretches VALUES (17, 1798225019, 1798225025, 0, 1, 1, 46, NULL, NULL, false);
INSERT INTO public.stretches VALUES (18, 1798225031, 1798225040, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (18, 1798225031, 1798225041, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (19, 1798225031, 1798225040, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (19, 1798225031, 1798225041, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (20, 1798225031, 1798225041, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (20, 1798225031, 1798225041, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (21, 1798225031, 1798225041, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (21, 1798225031, 1798225041, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (22, 1798225031, 1798225041, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (22, 1798225031, 1798225041, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (23, 1798225040, 1798225042, NULL, 1, 0, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (23, 1798225040, 1798225042, 0, 1, 1, 44, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225042, 1798225046, NULL, 1, 0, 38, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225046, 1798225049, NULL, 1, 1, 40, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225049, 1798225052, NULL, 1, 2, 42, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225042, 1798225046, 0, 1, 3, 43, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225046, 1798225049, NULL, 1, 4, 41, NULL, NULL, false);
INSERT INTO public.stretches VALUES (24, 1798225049, 1798225052, NULL, 1, 5, 44, NULL, NULL, false);
INSERT INTO public.waits VALUES (2, 1772409600, 1772413200, 1772413200, 4, 3, false);
INSERT INTO public.waits VALUES (3, 1772420040, 1772420400, 1772420400, 1, 3, false);
INSERT INTO public.waits VALUES (5, 1772553600, NULL, NULL, 0, 8, false);
INSERT INTO public.waits VALUES (6, 1772409600, 1772416800, 1772416800, 7, 11, false);
INSERT INTO public.waits VALUES (7, 1772409600, 1772413200, NULL, 0, 23, false);
INSERT INTO public.waits VALUES (9, 1772409600, 1772413200, 1772413200, 7, 26, false);
INSERT INTO public.waits VALUES (10, 1772409600, 1772416800, 1772416800, 1, 26, false);
INSERT INTO public.waits VALUES (13, 1772409600, 1772413200, 1772413200, 7, 27, true);
INSERT INTO public.workloads VALUES (2, 1772409600, 1772427600, 1772427600, NULL, 1772431200, NULL, false, false, 'uid-vision-train', 'prod', 'vision', 'job-train-1f3c2', '7', 'Job', 'train', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{"Preempted":1}', '{"nvidia.com/gpu":8}', '[]', 'Reached the count', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (3, 1772420040, 1772424000, 1772424000, NULL, 1772427600, NULL, false, false, 'uid-vision-urgent', 'prod', 'vision', 'job-urgent-1f3c2', '7', 'Job', 'urgent', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (4, 1772517600, 1772521200, 1772521200, NULL, 1772524800, NULL, false, false, 'uid-speech-broke', 'prod', 'speech', 'job-broke-1f3c2', '7', 'Job', 'broke', 'main', 'spot', 'failed', 'other', 'expired', '{"team":"=cmd|'' /C calc''!A0\u001b[2J"}', '{}', '{}', '[]', '=cmd|'' /C calc''!A0[2J', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (5, 1772553600, 1772553600, NULL, NULL, NULL, NULL, false, false, 'uid-speech-waits', 'prod', 'speech', 'job-waits-1f3c2', '7', 'Job', 'waits', 'night', NULL, 'waiting', NULL, NULL, '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (6, 1772409600, 1772434800, 1772434800, NULL, 1772438400, NULL, false, false, 'uid-a-moved', 'prod', 'a', 'job-moved-1f3c2', '7', 'Job', 'moved', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{"Preempted":1,"AdmissionCheck":1}', '{}', '[]', NULL, '{"byte_resources":["example.com/vram"],"stops":[]}', 1, true, NULL, '[[1772411400.0,1772413200.0,"gpu","first",[["nvidia.com/gpu","a100",8]]]]');
INSERT INTO public.workloads VALUES (7, 1772409600, 1772409600, NULL, NULL, NULL, NULL, false, false, 'uid-a-stopped', 'prod', 'a', 'job-stopped-1f3c2', '7', 'Job', 'stopped', 'main', NULL, 'stopped', NULL, NULL, '{}', '{}', '{}', '[]', NULL, '{"stops":[[1772413200.0,null,"on hold"]]}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (8, 1772409600, 1772413200, 1772413200, NULL, 1772416800, NULL, false, false, 'uid-a-in-doubt', 'prod', 'a', 'job-in-doubt-1f3c2', '7', 'Job', 'in-doubt', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, false, '["expired",1772416800.0,["0123456789ab"]]', NULL);
INSERT INTO public.workloads VALUES (9, 1772409600, 1772442000, 1772442000, NULL, 1772445600, NULL, false, false, 'uid-a-changed-hands', 'prod', 'a', 'job-changed-hands-1f3c2', '7', 'Job', 'changed-hands', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"speech"}', '{}', '{}', '[]', NULL, '{"earlier_labels":[[1772416800.0,{},{}],[1772424000.0,{"team":"vision"},{"team":-1}]]}', NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (10, 1772409600, 1772420400, 1772420400, NULL, 1772424000, NULL, false, false, 'uid-a-sent', 'prod', 'a', 'job-sent-1f3c2', '7', 'Job', 'sent', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (11, 1772409600, 1772409600, NULL, 1772413200, NULL, NULL, false, false, 'uid-a-left', 'prod', 'a', 'job-left-1f3c2', '7', 'Job', 'left', 'main', 'gpu', 'running', NULL, NULL, '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (12, 1772409600, 1772413200, 1772413200, NULL, 1772416800, NULL, true, false, 'uid-a-variant', 'prod', 'a', 'job-variant-1f3c2', '7', 'Job', 'variant', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (13, 1772409600, 1772431200, 1772431200, NULL, 1772434800, -2147483648, false, true, 'uid-rich', 'worker', 'vision', 'job-train-1f3c2', '7', 'Job', 'train', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{"team":"vision"}', '{"Preempted":2}', '{"cpu":0.1,"huge":1e30}', '["example.com/train:1"]', 'Reached the count', '{"fold":{"format":2,"admitted":true,"unsure_amounts":true,"began_on_worker":true,"follows_readiness":true,"earlier_evictions":1,"eviction":"Preempted","pods":2,"past_seconds":3.0,"explained_seconds":3.0,"finished_at":1772431200.0,"finished_as":"succeeded","replaced_at":1772434800.0,"deleted_at":1772434800.0,"gone_at":1772434800.0,"gone_unseen":true,"vanished":true,"deleted_for":"expired","owner_outcome":"succeeded","owner_ended_at":1772431200.0,"label_sources":{"team":1}}}', NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (14, 1772416800, 1772420400, 1772420400, NULL, 1772424000, NULL, false, true, 'uid-copy', 'worker', 'a', 'job-sent-1f3c2', '7', 'Job', 'sent', 'main', 'gpu', 'succeeded', 'kueue-gc', 'expired', '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (15, 1798224997, 1798225030.785, 1798225030, NULL, NULL, 1, false, false, 'cd5531cf-2e33-455e-b28c-35e902590d43', 'lab', 'train', 'job-victim-67a03', '410', 'Job', 'victim', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{"Preempted":2}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"earlier_evictions":2,"pods":1,"past_seconds":17,"explained_seconds":17,"finished_at":1798225030.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (16, 1798225001, 1798225006.037, 1798225005, NULL, NULL, 100, false, false, '84a2d01b-c57b-4d86-8619-21e6fc496316', 'lab', 'train', 'job-urgent-1-0a450', '322', 'Job', 'urgent-1', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225005.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (17, 1798225019, 1798225025.573, 1798225025, NULL, NULL, 100, false, false, 'd8beb8de-e2cd-4280-80d4-98bc6a374717', 'lab', 'train', 'job-urgent-2-5ccb3', '387', 'Job', 'urgent-2', 'main', 'train', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":4.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225025.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
INSERT INTO public.workloads VALUES (18, 1798225031, 1798225041.462, 1798225041, NULL, 1798225041.462, 0, false, false, 'f04d51a5-1f64-4d5a-a378-43d4226767d0', 'lab', 'short', 'job-ttl0-0-fe178', '572', 'Job', 'ttl0-0', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (19, 1798225031, 1798225041.576, 1798225041, NULL, 1798225041.576, 0, false, false, '66248a7c-b819-4b42-b737-bdc1ffcda8ad', 'lab', 'short', 'job-ttl0-1-f00d7', '578', 'Job', 'ttl0-1', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (20, 1798225031, 1798225041.538, 1798225041, NULL, 1798225041.538, 0, false, false, '98a208df-6bdf-4f27-acf2-2507fec9b1f3', 'lab', 'short', 'job-ttl0-2-4bff2', '574', 'Job', 'ttl0-2', 'main', 'short', 'succeeded', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"succeeded"}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (21, 1798225031, 1798225041.63, 1798225041, NULL, 1798225041.63, 0, false, false, '0694b2f6-e040-4c6a-ac1d-1762a132ab1d', 'lab', 'short', 'job-ttl0-3-1f4ee', '581', 'Job', 'ttl0-3', 'main', 'short', 'unknown', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'The workload''s owner no longer exists', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"unknown","deleted_at":1798225041.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (22, 1798225031, 1798225041.556, 1798225041, NULL, 1798225041.556, 0, false, false, '66a73380-4402-4566-97ca-53579103ca13', 'lab', 'short', 'job-ttl0-4-5a517', '576', 'Job', 'ttl0-4', 'main', 'short', 'unknown', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', 'The workload''s owner no longer exists', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225041.0,"finished_as":"unknown"}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (23, 1798225040, 1798225042.379, 1798225042, NULL, 1798225042.379, 0, false, false, '11649844-a4af-43cd-9eba-63a08901fd04', 'lab', 'short', 'job-cancelled-82208', '595', 'Job', 'cancelled', 'main', 'short', 'cancelled', 'other', NULL, '{}', '{}', '{"cpu":1.0,"memory":1073741824.0,"nvidia.com/gpu":1.0}', '["busybox"]', NULL, '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"deleted_at":1798225042.0}}', 0, true, NULL, NULL);
INSERT INTO public.workloads VALUES (24, 1798225042, 1798225052.76, 1798225052, NULL, NULL, 0, false, false, 'e22b104d-8f62-4ac1-8119-dfe3933a592c', 'lab', 'short', 'job-shrinks-b225b', '638', 'Job', 'shrinks', 'main', 'short', 'succeeded', NULL, NULL, '{}', '{}', '{"cpu":3.0,"memory":3221225472.0,"nvidia.com/gpu":3.0}', '["busybox"]', 'Reached expected number of succeeded pods', '{"stops":[],"fold":{"format":2,"admitted":true,"follows_readiness":true,"pods":1,"finished_at":1798225052.0,"finished_as":"succeeded"}}', 0, NULL, NULL, NULL);
SELECT pg_catalog.setval('public.stretch_keys_id_seq', 46, true);
SELECT pg_catalog.setval('public.workloads_id_seq', 24, true);
ALTER TABLE ONLY public.byte_resources
    ADD CONSTRAINT byte_resources_pkey PRIMARY KEY (resource);
ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.forgettings
    ADD CONSTRAINT forgettings_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY public.kueue_gc_format
    ADD CONSTRAINT kueue_gc_format_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.losses
    ADD CONSTRAINT losses_pkey PRIMARY KEY (cluster, started_at);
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
ALTER TABLE ONLY public.stretch_keys
    ADD CONSTRAINT stretch_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stretches
    ADD CONSTRAINT stretches_pkey PRIMARY KEY (workload_id, run, number);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (workload_id, number);
ALTER TABLE ONLY public.workloads
    ADD CONSTRAINT workloads_pkey PRIMARY KEY (id);
CREATE INDEX stretch_keys_by_digest ON public.stretch_keys USING btree (cluster, digest);
CREATE INDEX stretches_by_key ON public.stretches USING btree (key_id);
CREATE INDEX waits_by_key ON public.waits USING btree (key_id);
CREATE INDEX waits_never_admitted ON public.waits USING btree (ended_at) WHERE (first_admitted_at IS NULL);
CREATE INDEX workloads_by_creation ON public.workloads USING btree (created_at);
CREATE INDEX workloads_by_end ON public.workloads USING btree (ended_at, created_at);
CREATE INDEX workloads_by_name ON public.workloads USING btree (name);
CREATE INDEX workloads_by_namespace ON public.workloads USING btree (namespace, created_at);
CREATE INDEX workloads_by_owner ON public.workloads USING btree (owner_name);
CREATE INDEX workloads_by_removal ON public.workloads USING btree (cluster, removed_at);
CREATE UNIQUE INDEX workloads_by_uid ON public.workloads USING btree (uid);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_workload_id_fkey FOREIGN KEY (workload_id) REFERENCES public.workloads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.stretches
    ADD CONSTRAINT stretches_key_id_fkey FOREIGN KEY (key_id) REFERENCES public.stretch_keys(id);
ALTER TABLE ONLY public.stretches
    ADD CONSTRAINT stretches_workload_id_fkey FOREIGN KEY (workload_id) REFERENCES public.workloads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_key_id_fkey FOREIGN KEY (key_id) REFERENCES public.stretch_keys(id);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_workload_id_fkey FOREIGN KEY (workload_id) REFERENCES public.workloads(id) ON DELETE CASCADE;
