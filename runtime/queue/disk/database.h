/* The queue's SQLite database, as a store for the ledger. One thread at a time.
 *
 * Statements fail as the store does: the first failure sets `store.failed`, and later ones do nothing. */
#pragma once

#include "base/buffer.h"
#include "queue/disk/disk.h"
#include "queue/disk/vfs.h"
#include "queue/ledger/ledger.h"

enum { PAGE_BYTES = 8192, MOST_STATEMENTS = 64 };

typedef struct {
    store store;
    disk_options options;
    log_vfs layer;
    char *directory, *path, *log_path, *journal_path, *ballast_path;
    sqlite3 *handle;

    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[MOST_STATEMENTS];
    sqlite3_stmt *reader; /* Holds the last body that was read. */
    buffer texts;         /* The slices of the last row or letter. */

    bool full;           /* The last failure was for want of space. */
    bool short_of_space; /* The ballast is given up. */
    int64_t log_pages;   /* Not yet checkpointed. */
    uint64_t synced_commits;
} database;

static inline database *database_of(store *s) {
    return CONTAINER_OF(s, database, store);
}

/* ---- database.c: statements ---- */

typedef struct {
    int type;
    int64_t number;
    slice bytes;
} sql_value;

#define SQL_NUMBER(value) ((sql_value){SQLITE_INTEGER, .number = (int64_t)(value)})
#define SQL_BYTES(value) ((sql_value){SQLITE_BLOB, .bytes = (value)})
#define SQL_TEXT(value) ((sql_value){SQLITE_TEXT, .bytes = (value)})

/* The values of a statement's parameters. */
#define WITH(...) ((const sql_value[]){__VA_ARGS__, {0}})

/* Runs a query to its first row, or returns NULL. The caller resets it. `sql` is a constant, by whose
 * address the prepared statement is found again; `values` may be NULL. */
sqlite3_stmt *database_query(database *db, const char *sql, const sql_value *values);

/* Moves to the next row. False at the end, where it is reset. */
bool database_next(database *db, sqlite3_stmt *query);

/* The first column of the first row, or 0. */
int64_t database_number(database *db, const char *sql, const sql_value *values);

/* Runs a statement in the transaction, which it begins if need be. Returns how many rows it changed. */
size_t database_change(database *db, const char *sql, const sql_value *values);

/* For what is run too seldom to keep prepared. */
void database_run(database *db, const char *format, ...) PRINTF_LIKE(2, 3);

slice database_bytes(database *db, sqlite3_stmt *query, int column);

/* Leaves the query on its row until the next such call, so that its bytes need no copy. */
void database_keep_reader(database *db, sqlite3_stmt *query);

void database_begin(database *db);
void database_commit(store *s);
void database_roll_back(store *s);

/* Notes a failure, unless `status` is a success. */
bool database_check(database *db, int status);

/* ---- schema.c ---- */

/* `db` is zeroed. A file that is foreign, newer or damaged is refused and left as it was. Whatever the
 * result, database_close follows. */
bool database_open(database *db, const char *directory, const disk_options *options, error *err);
void database_close(database *db);

/* Writes a page, whether or not anything has changed. */
void database_probe(database *db);

/* ---- tables.c ---- */

extern const store_table DISK_STORE;

/* Hands the ledger the destinations. */
bool database_restore(database *db, ledger *l, error *err);

/* ---- space.c: these go between transactions ---- */

/* The size of one of its files, or -1 if that cannot be read. `start` gets the first bytes. */
int64_t database_file_size(database *db, const char *path, char *start, int start_size);

/* Reserves the log and the ballast, or finds that space is short. */
void space_reserve(database *db);

/* Gives up the ballast, so that the backlog can still be worked off. */
void space_run_short(database *db);

/* Ends a shortage, if there is room for the ballast and some more. */
void space_try_recovery(database *db);

/* Moves the log into the database, once it is long enough or if `now`. */
void space_checkpoint(database *db, bool now);

/* Gives some free pages back to the file system, if they are worth it. True if there are more. */
bool space_give_back(database *db, bool idle);
