-- A pg_dump of a cluster's tables after migration 3. Its cluster key is "a key".

CREATE TABLE public.towline_garbage (
    blob text NOT NULL,
    due timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE public.towline_imported (
    id text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE public.towline_migrations (
    version integer NOT NULL
);

CREATE TABLE public.towline_records (
    id text NOT NULL,
    kind text NOT NULL,
    user_id text NOT NULL,
    key text,
    request text NOT NULL,
    record json,
    holder text,
    fence bigint DEFAULT 1 NOT NULL,
    blob text DEFAULT ''::text NOT NULL,
    blob_at timestamp with time zone,
    pairing bytea,
    sandbox text DEFAULT ''::text NOT NULL,
    state text DEFAULT ''::text NOT NULL,
    last_used timestamp with time zone DEFAULT now() NOT NULL,
    rollbacks timestamp with time zone[] DEFAULT '{}'::timestamp with time zone[] NOT NULL,
    untold timestamp with time zone
);

CREATE TABLE public.towline_replicas (
    id text NOT NULL,
    url text NOT NULL,
    room integer DEFAULT 0 NOT NULL,
    expires timestamp with time zone NOT NULL,
    ended boolean DEFAULT false NOT NULL
);

CREATE TABLE public.towline_requests (
    session text NOT NULL,
    name bytea NOT NULL,
    number bigint NOT NULL,
    lost timestamp with time zone
);

ALTER TABLE public.towline_requests ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.towline_requests_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.towline_settings (
    name text NOT NULL,
    value bytea NOT NULL
);

INSERT INTO public.towline_migrations VALUES (1);
INSERT INTO public.towline_migrations VALUES (2);
INSERT INTO public.towline_migrations VALUES (3);

INSERT INTO public.towline_records VALUES ('sb_attached', 'sessions', 'alice', NULL, '', '{"version":2,"id":"sb_attached","user":"alice","created":"2026-01-02T03:04:05Z","state":"","last_used":"0001-01-01T00:00:00Z"}', 'rp_one', 1, '', NULL, '\x3ef9433fc1a07cf1ca93ee98a630313e6d4701baa70a5dd39f3d73f583df343c29da059df426e3', '', 'idle', '2026-01-02 03:04:05+00', '{}', NULL);
INSERT INTO public.towline_records VALUES ('sb_hosted', 'sessions', 'alice', 'k', 'r', '{"version":2,"id":"sb_hosted","user":"alice","created":"2026-01-02T03:04:05Z","key":"k","request":"r","preset":"develop","rules":["none:/private.txt"],"snapshot":"sn_one","restores":[{"key":"k","request":"r"}],"state":"","last_used":"0001-01-01T00:00:00Z"}', 'rp_one', 2, 'snapshots/sb_hosted/one.tar.zst', '2026-01-02 03:04:04.999999+00', NULL, '', 'idle', '2026-01-02 03:04:05+00', '{"2026-01-02 03:04:05+00"}', '2026-01-02 03:04:05+00');
INSERT INTO public.towline_records VALUES ('sn_one', 'snapshots', 'alice', NULL, '', '{"version":1,"id":"sn_one","user":"alice","created":"2026-01-02T03:04:05Z","session":"sb_hosted","preset":"develop","rules":["none:/private.txt"]}', NULL, 1, 'snapshots/sn_one.archive', NULL, NULL, '', '', '2026-12-31 05:58:41.505567+00', '{}', NULL);

INSERT INTO public.towline_replicas VALUES ('rp_one', 'http://rp_one', 1, '2026-12-31 06:58:41.474259+00', false);

INSERT INTO public.towline_requests OVERRIDING SYSTEM VALUE VALUES ('sb_hosted', '\x6c6f7374', 1, '2026-12-31 05:58:41.497508+00');

INSERT INTO public.towline_settings VALUES ('cluster', '\x4fc1da5c21ab9784288bf39501083553bc7f1e0f1da7ebab48ff8589a772d3c58d353fd7c93725a8921513c8ce791ea89eb8aa3c9ebf');
INSERT INTO public.towline_settings VALUES ('secret', '\x89b713a5ad9303844f53c2b80d36aec0b12d21df34b828c592803ad4de4bbf204a3a82919046920169f018550fa4e6832207e3b6bd8b72');

SELECT pg_catalog.setval('public.towline_requests_number_seq', 1, true);

ALTER TABLE ONLY public.towline_garbage
    ADD CONSTRAINT towline_garbage_pkey PRIMARY KEY (blob);

ALTER TABLE ONLY public.towline_imported
    ADD CONSTRAINT towline_imported_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.towline_migrations
    ADD CONSTRAINT towline_migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.towline_records
    ADD CONSTRAINT towline_records_kind_key_key UNIQUE (kind, key);

ALTER TABLE ONLY public.towline_records
    ADD CONSTRAINT towline_records_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.towline_replicas
    ADD CONSTRAINT towline_replicas_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.towline_requests
    ADD CONSTRAINT towline_requests_pkey PRIMARY KEY (session, name, number);

ALTER TABLE ONLY public.towline_settings
    ADD CONSTRAINT towline_settings_pkey PRIMARY KEY (name);

CREATE INDEX towline_records_holder_idx ON public.towline_records USING btree (holder) WHERE (holder IS NOT NULL);

CREATE INDEX towline_records_last_used_idx ON public.towline_records USING btree (last_used) WHERE (state = 'idle'::text);

CREATE INDEX towline_records_user_id_kind_idx ON public.towline_records USING btree (user_id, kind);

CREATE INDEX towline_requests_lost_idx ON public.towline_requests USING btree (lost) WHERE (lost IS NOT NULL);

ALTER TABLE ONLY public.towline_requests
    ADD CONSTRAINT towline_requests_session_fkey FOREIGN KEY (session) REFERENCES public.towline_records(id) ON DELETE CASCADE;

