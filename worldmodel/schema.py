"""The tables. A released migration never changes: add another."""

from sqlite_utils import Database, Migrations

APPLICATION_ID = int.from_bytes(b"TSbf")

migrations = Migrations("beliefs")


@migrations(name="1")
def _create(db: Database) -> None:
    db.executescript(f"""
        pragma application_id = {APPLICATION_ID};
        create table embedder (name text not null, dimension integer not null);
        create table namespaces (
            seq integer primary key autoincrement,
            name text not null unique,
            salt text not null  -- names its index file, and keys the hashes of its words
        );
        create table beliefs (
            seq integer primary key autoincrement,  -- never reused: the index relies on it
            id text not null unique,
            namespace integer not null references namespaces on delete cascade,
            wording blob not null,
            statement text not null,
            start real not null,  -- the prior, apart from other beliefs
            judged integer not null,
            asserted integer,
            prior real not null,
            exclusion real not null default 0,
            confidence real not null,
            created_at text not null,
            updated_at text not null,
            metadata text not null,
            unique (namespace, wording)
        );
        create index beliefs_in_order on beliefs (namespace);
        create index beliefs_by_confidence on beliefs (namespace, confidence);
        create table lookups (
            belief integer primary key references beliefs on delete cascade,
            vector blob not null,  -- little-endian float16, of length 1
            terms text not null  -- hashed, since FTS5 keeps deleted terms until its next merge
        );
        create table evidence (
            seq integer primary key,
            id text not null unique,
            belief integer not null references beliefs on delete cascade,
            namespace integer not null,
            identity blob not null,
            wording blob not null,
            source text,
            observed_at text,
            created_at text not null,
            trust real not null,
            likelihood_if_true real not null,
            likelihood_if_false real not null,
            judged integer not null,
            text text not null,
            context text,
            unique (belief, identity)
        );
        create index evidence_by_source on evidence (namespace, source);
        create table links (
            target integer not null references beliefs on delete cascade,
            source integer not null references beliefs on delete cascade,
            kind text not null,
            if_true real not null,
            if_false real not null,
            heard real,
            primary key (target, source),
            check (kind = 'rival' or (kind = 'later') = (source > target))
        ) without rowid;
        create index links_by_source on links (source);
        create table history (
            belief integer not null references beliefs on delete cascade,
            step integer not null,
            at text not null,
            cause text not null,
            subject text,  -- an id, never text, so that a deletion leaves none behind
            prior real not null,
            confidence real not null,
            primary key (belief, step)
        ) without rowid;
    """)
    db.table("lookups").enable_fts(["terms"], create_triggers=True)


@migrations(name="2")
def _find_repeats(db: Database) -> None:
    db.execute("create index evidence_by_identity on evidence (namespace, identity)")
