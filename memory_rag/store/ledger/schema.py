"""The ledger's tables, as numbered migrations. A released migration is never edited: add the next one.

One counter numbers every row, vector and removal, inside the transaction that makes it. So numbers are never
reused, their order is the order of commits, and an index catches up by reading what lies past its own number.
Times are microseconds since 1970, UTC. The column `shelf` is "shared" or "private" in `vectors`, and a scope's salted
hash in `removals`. `recipe` holds an embedder's settings.
"""

MIGRATIONS: list[str] = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);

    CREATE TABLE sources (
        id {integer} PRIMARY KEY, scope TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        messages {integer} NOT NULL DEFAULT 0, last_position {integer} NOT NULL DEFAULT 0,
        UNIQUE (scope, kind, name)
    );

    CREATE TABLE parts (
        id {integer} PRIMARY KEY, source_id {integer} NOT NULL REFERENCES sources, position {integer} NOT NULL,
        uid TEXT, role TEXT, speaker TEXT, turn TEXT, time {integer} NOT NULL, superseded_at {integer}, digest TEXT,
        metadata TEXT NOT NULL, payload TEXT NOT NULL, text TEXT NOT NULL,
        UNIQUE (source_id, position)
    );
    CREATE INDEX parts_by_uid ON parts (uid) WHERE uid IS NOT NULL;
    CREATE INDEX parts_by_digest ON parts (digest) WHERE digest IS NOT NULL;
    CREATE INDEX parts_by_time ON parts (source_id, time);

    CREATE TABLE derived (
        part_id {integer} NOT NULL REFERENCES parts, from_part_id {integer} NOT NULL REFERENCES parts,
        start {integer} NOT NULL, stop {integer} NOT NULL
    );
    CREATE INDEX derived_by_part ON derived (part_id);
    CREATE INDEX derived_by_origin ON derived (from_part_id);

    CREATE TABLE passages (
        id {integer} PRIMARY KEY, shelf TEXT NOT NULL, scope TEXT NOT NULL, part_id {integer} NOT NULL REFERENCES parts,
        start {integer} NOT NULL, stop {integer} NOT NULL, embed_hash TEXT NOT NULL, place TEXT NOT NULL,
        text TEXT NOT NULL
    );
    CREATE INDEX passages_by_shelf ON passages (shelf, id);
    CREATE INDEX passages_by_scope ON passages (scope, id, part_id, start, stop);
    CREATE INDEX passages_by_part ON passages (part_id);
    CREATE INDEX passages_by_hash ON passages (embed_hash, scope);

    CREATE TABLE embedders (id {integer} PRIMARY KEY, name TEXT NOT NULL, recipe TEXT NOT NULL, size {integer});

    CREATE TABLE vectors (
        seq {integer} PRIMARY KEY, shelf TEXT NOT NULL, embedder_id {integer} NOT NULL REFERENCES embedders,
        passage_id {integer} NOT NULL REFERENCES passages, data {bytes} NOT NULL,
        UNIQUE (passage_id, embedder_id)
    );
    CREATE INDEX vectors_by_shelf ON vectors (embedder_id, shelf, seq);

    CREATE TABLE pending (passage_id {integer} PRIMARY KEY REFERENCES passages, scope TEXT NOT NULL);
    CREATE INDEX pending_by_scope ON pending (scope, passage_id);

    CREATE TABLE removals (seq {integer} PRIMARY KEY, shelf TEXT NOT NULL, passage_id {integer} NOT NULL);
    CREATE INDEX removals_by_shelf ON removals (shelf, seq);

    CREATE TABLE roots (
        scope TEXT NOT NULL, name TEXT NOT NULL, settings TEXT NOT NULL,
        PRIMARY KEY (scope, name)
    );

    CREATE TABLE files (
        scope TEXT NOT NULL, name TEXT NOT NULL, root TEXT NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (scope, name)
    );
    CREATE INDEX files_by_root ON files (scope, root)
    """,
    # In format 1, a turn whose fact was forgotten shows only as a user's message that has lost its passages.
    """
    ALTER TABLE sources ADD COLUMN recalled {integer} NOT NULL DEFAULT 1;
    ALTER TABLE parts ADD COLUMN withheld {integer} NOT NULL DEFAULT 0;
    ALTER TABLE parts ADD COLUMN learned {integer} NOT NULL DEFAULT 0;
    ALTER TABLE parts ADD COLUMN expires {integer};
    CREATE TABLE scorers (name TEXT PRIMARY KEY, embedder_id {integer} NOT NULL, weights {bytes} NOT NULL);
    CREATE TABLE statements (
        scorer TEXT NOT NULL, scope TEXT NOT NULL, passage_id {integer} NOT NULL REFERENCES passages,
        start {integer} NOT NULL, stop {integer} NOT NULL, data {bytes} NOT NULL,
        PRIMARY KEY (passage_id, scorer, start)
    );
    CREATE INDEX statements_by_scope ON statements (scorer, scope, passage_id);
    CREATE TABLE erasures (seq {integer} PRIMARY KEY, digest TEXT NOT NULL, time {integer} NOT NULL);
    UPDATE sources SET recalled = 0 WHERE id IN (
        SELECT p.source_id FROM parts p WHERE replace(p.payload, '"unrecalled": true', '') <> p.payload
        AND p.position = (SELECT max(position) FROM parts WHERE source_id = p.source_id)
    );
    UPDATE parts SET withheld = 1 WHERE (source_id, turn) IN (
        SELECT p.source_id, p.turn FROM parts p
        WHERE p.role = 'user' AND trim(p.text) <> '' AND replace(p.payload, '"unrecalled": true', '') = p.payload
        AND NOT EXISTS (SELECT 1 FROM passages WHERE part_id = p.id)
    )
    """,
    """
    DELETE FROM removals WHERE shelf = 'private';
    CREATE TABLE epochs (bucket TEXT PRIMARY KEY, seq {integer} NOT NULL, noted {integer} NOT NULL);
    CREATE TABLE pieces (
        id {integer} PRIMARY KEY, part_id {integer} NOT NULL REFERENCES parts,
        start {integer} NOT NULL, line {integer} NOT NULL, digest TEXT NOT NULL
    );
    CREATE INDEX pieces_by_part ON pieces (part_id, start);
    CREATE TABLE piece_texts (piece_id {integer} PRIMARY KEY REFERENCES pieces, text TEXT NOT NULL);
    ALTER TABLE passages ADD COLUMN piece_id {integer};
    CREATE INDEX files_with_detail ON files (scope) WHERE replace(state, '"detail": ""', '') = state
    """,
    """
    CREATE TABLE tombstones (
        salt TEXT NOT NULL, owner TEXT NOT NULL, digest TEXT NOT NULL,
        PRIMARY KEY (salt, owner, digest)
    );
    CREATE TABLE originals (
        part_id {integer} PRIMARY KEY REFERENCES parts, size {integer} NOT NULL, hash TEXT NOT NULL, data {bytes}
    );
    ALTER TABLE sources ADD COLUMN title TEXT;
    DROP INDEX passages_by_shelf;
    ALTER TABLE passages DROP COLUMN shelf;
    DELETE FROM meta WHERE key IN ('epoch:shared', 'epoch:private');
    INSERT INTO meta SELECT 'upgrading', '1' FROM meta WHERE key = 'store'
    """,
    """
    CREATE TABLE orphans (
        scope TEXT NOT NULL, digest TEXT NOT NULL, part_id {integer} NOT NULL REFERENCES parts,
        PRIMARY KEY (scope, digest, part_id)
    );
    CREATE INDEX orphans_by_part ON orphans (part_id);
    INSERT INTO meta SELECT 'finding_orphans', '0' FROM meta WHERE key = 'store'
    """,
]
