// spidercube's tables for C. `make headers` generates this file; docs/bindings.md explains it.
//
// Calls name their table and column, and act for the role that the calling thread runs.
// Unless it says otherwise, a call returns SPC_OK or another status. Errors are negative.
// An error that is not read with spc_last_error() or spc_status() ends the whole job, with its
// message, at the thread's next call or at the end of its role. So none can go unnoticed.

#ifndef SPIDERCUBE_H
#define SPIDERCUBE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The timeout that never runs out.
#define SPC_FOREVER HUGE_VAL

// The call succeeded.
#define SPC_OK 0

// Every producer has closed and no match remains, or a select has no further row.
#define SPC_ENDED 1

// The time ran out before there was a match, or room.
#define SPC_NOT_YET 2

// Durable work winds down, so this task was not inserted. The next run makes it again.
#define SPC_STOPPING 3

// A null pointer, a bad size or predicate, or a row that lacks a column.
#define SPC_ERROR_ARGUMENT -1

// There is no such table, column or role.
#define SPC_ERROR_NAME -2

// A value does not suit its column or its variable.
#define SPC_ERROR_TYPE -3

// The call is not possible on this thread, in this role or at this time.
#define SPC_ERROR_STATE -4

// The table is closed, or is full with nobody left to take from it.
#define SPC_ERROR_CLOSED -5

// Every thread of the job waits for another.
#define SPC_ERROR_DEADLOCK -6

// A file could not be read or written.
#define SPC_ERROR_FILE -7

// The library has a bug.
#define SPC_ERROR_INTERNAL -8

// `bool`
#define SPC_BOOL 1

// `int8_t`
#define SPC_I8 2

// `int16_t`
#define SPC_I16 3

// `int32_t`
#define SPC_I32 4

// `int64_t`
#define SPC_I64 5

// `uint8_t`, as in a `bytes` column
#define SPC_U8 6

// `uint16_t`
#define SPC_U16 7

// `uint32_t`
#define SPC_U32 8

// `uint64_t`
#define SPC_U64 9

// `float`
#define SPC_F32 10

// `double`
#define SPC_F64 11

// `char`: UTF-8, counted in bytes and with no NUL at its end
#define SPC_TEXT 12

// The code of a role. Its end closes its tables.
typedef void (*spc_code)(void *context);

// Bytes in the library's memory. They are not aligned.
typedef struct spc_bytes {
    // The first.
    const uint8_t *data;
    // How many there are.
    size_t size;
} spc_bytes;

// One column of a batch of rows.
typedef struct spc_column {
    // Its name in the table.
    const char *name;
    // The type of the values, such as `SPC_F64`.
    int kind;
    // The values of all rows, one row after another.
    const void *values;
    // How many those are.
    size_t count;
    // For text and arrays: where each row starts among them, and where the last ends.
    // If it is null, all rows are equally long.
    const int64_t *offsets;
} spc_column;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns once every thread of some roles has called it, with all their earlier inserts visible.
// `roles` is a list such as "generator, worker", or null for the caller's role.
int spc_barrier(const char *roles);

// Replaces each of `count` values with its sum over the threads of `roles`. All get the same bits.
// It fails on a thread that has taken durable tasks.
int spc_sum(const char *roles, int kind, void *values, size_t count);

// The same over the threads before this one along the sequence. The first gets zeros.
int spc_prefix_sum(const char *roles, int kind, void *values, size_t count);

// Gives every thread of `roles` the `count` values of the one that `sends`.
int spc_broadcast(const char *roles, bool sends, int kind, void *values, size_t count);

// Saves a table as HDF5 files in a folder. One that is saved there already is an error, unless this `replaces` it.
int spc_save(const char *table,
             const char *folder,
             const char *roles,
             bool replaces);

// Inserts the rows saved in a folder. Each thread of `roles`, which are producers, inserts a share.
int spc_load(const char *table, const char *folder, const char *roles);

// Adds a condition to this thread's next call with a predicate on this table: the column must
// compare so with one number, or with `count` bytes. `comparison` is "==", "<" or the like.
// Values given in this way need no formatting or quoting.
int spc_where(const char *table,
              const char *column,
              const char *comparison,
              int kind,
              const void *values,
              size_t count);

// Takes a row that matches a predicate such as "pt > 0.5", or any row if that is null. No other
// caller gets it. It waits while one may still come, and then gives `SPC_ENDED`.
int spc_select_and_delete(const char *table, const char *predicate);

// The same, but after `timeout` seconds it gives `SPC_NOT_YET`.
int spc_try_select_and_delete(const char *table, const char *predicate, double timeout);

// The same for up to `most` rows, of which it waits only for the first. `taken` gets their number.
int spc_select_and_delete_batch(const char *table,
                                const char *predicate,
                                size_t most,
                                double timeout,
                                size_t *taken);

// Reads one matching row and leaves it in the table. It waits up to `timeout` seconds for one.
int spc_select_one(const char *table, const char *predicate, double timeout);

// Reads the match with the highest key in an ordered table, or gives `SPC_ENDED` if there is none now.
int spc_select_last(const char *table, const char *predicate);

// Starts to read every matching row, in place of this thread's earlier select on this table.
int spc_select(const char *table, const char *predicate);

// Steps to the select's first or next row, or gives `SPC_ENDED`.
int spc_next(const char *table);

// Ends a select before its last row. The end of a role does the same.
int spc_end_select(const char *table);

// Removes the matching rows. `deleted`, unless null, gets their number.
int spc_delete(const char *table, const char *predicate, uint64_t *deleted);

// Gives a role of this thread's next job its code, which one thread runs on each of the role's ranks.
int spc_role(const char *role, spc_code code, void *context);

// Like `spc_role`, for thread-safe code, which runs on as many threads as the layout says.
int spc_threaded_role(const char *role, spc_code code, void *context);

// Makes the next job durable: a row of table `tasks` is done once a row of table `results` with the
// same integer in column `key` is on disk. A rerun skips what is done, and the last writes the HDF5
// file `output`. The library is the consumer of `results`. Workers insert one result for each task.
int spc_durable(const char *output, const char *tasks, const char *results, const char *key);

// Sets an option of the next job: "status_file" or "record_file", and after `spc_durable` also
// "start", "input", "setting", "build", "ignore", "keep" or "time_limit".
int spc_option(const char *name, const char *value);

// Whether an earlier run has done this key. Workers skip such tasks, so a generator need not ask.
bool spc_is_done(uint64_t key);

// Whether durable work winds down, so that a generator may return.
bool spc_is_stopping(void);

// Runs the job in this layout file until every role has ended, and gives an exit status for `main`.
// If that is not 0, the first rank has printed why, and `spc_last_error` has the text.
// Without an earlier `spc_start` or `spc_adopt`, it starts and finishes by itself. Collective.
int spc_run(const char *layout);

// The counters of this thread's latest job, as one line a table.
const char *spc_summary(void);

// This thread's number among the threads or workers of its role on this rank, or -1 after an error.
int spc_thread(void);

// This rank's position among the ranks of its role, or -1 after an error.
int spc_role_rank(void);

// How many ranks this role has, or -1 after an error.
int spc_role_ranks(void);

// Copies a column of the current row into room for `capacity` values, such as `SPC_F64`s.
// `count` gets their number. If it is null, they must fill the room exactly.
int spc_get(const char *table, const char *column, int kind, void *values, size_t capacity, size_t *count);

// An integer of the current row, or 0 after an error.
int64_t spc_get_int(const char *table, const char *column);

// A number of the current row, or NaN after an error.
double spc_get_double(const char *table, const char *column);

// Copies text of the current row, and a NUL behind it, into `capacity` bytes.
int spc_get_text(const char *table, const char *column, char *text, size_t capacity);

// How many values or bytes a column of the current row has, or 0 after an error.
size_t spc_length(const char *table, const char *column);

// Makes this row of the latest batch, counted from 0, the current row.
int spc_seek(const char *table, size_t row);

// How many values a column has in all the rows of the latest batch, or 0 after an error.
size_t spc_column_length(const char *table, const char *column);

// Copies a column of all the rows of the latest batch into room for `capacity` values. `offsets`,
// unless null, has room for one more than the rows, and gets where each starts and the last ends.
int spc_get_column(const char *table,
                   const char *column,
                   int kind,
                   void *values,
                   size_t capacity,
                   int64_t *offsets);

// Points one of `capacity` views at a column of each row found, without copying it.
// They are valid until this thread next looks for rows in this table, or its role ends.
int spc_view_column(const char *table, const char *column, struct spc_bytes *views, size_t capacity);

// The status of this thread's unread error, or `SPC_OK`. The error then counts as read.
int spc_status(void);

// The text of this thread's latest error, valid until its next. The error then counts as read.
const char *spc_last_error(void);

// Fails the durable task in hand with this message, or else ends the whole job at once with
// status 1. It does not return.
void spc_fail(const char *message);

// Starts MPI, or joins `MPI_COMM_WORLD` if the program has started it. Collective.
// It is needed only for several jobs, or for communicators.
int spc_start(void);

// Like `spc_start`, on the ranks of the communicator with this Fortran handle, which stays the
// program's. For an `MPI_Comm`, `spidercube_mpi.h` has `spc_adopt`. Collective.
int spc_adopt_f(int communicator);

// Only for the Fortran module: how workers write out its compiler's units, and give it new random numbers.
void spc_runtime_f(void (*flush)(void), void (*reseed)(uint64_t seed));

// Ends what `spc_start` or `spc_adopt` began. It finalises MPI only if `spc_start` started it. Collective.
int spc_finish(void);

// This rank's position in the sequence, or -1 after an error.
int spc_rank(void);

// How many ranks there are, or -1 after an error.
int spc_ranks(void);

// Gives the Fortran handle of a new communicator of all ranks, in the order of the sequence.
// The program frees it. Collective, and outside any job.
int spc_communicator_f(int *communicator);

// The same for this rank's sub-cube of dimension `level`.
int spc_sub_cube_communicator_f(uint32_t level, int *communicator);

// The same for all ranks in another `order` of the `dimension` bit positions, from node `start`.
// `job_order` is the layout's `order`, or null for the default.
int spc_communicator_along_f(const uint32_t *job_order,
                             const uint32_t *order,
                             size_t dimension,
                             uint32_t start,
                             int *communicator);

// Sets a column of this thread's next row for a table to a copy of `count` values, such as `SPC_F64`s.
int spc_set(const char *table, const char *column, int kind, const void *values, size_t count);

// Sets a column of the next row to an integer.
int spc_set_int(const char *table, const char *column, int64_t value);

// Sets a column of the next row to a float.
int spc_set_double(const char *table, const char *column, double value);

// Sets a column of the next row to a C string.
int spc_set_text(const char *table, const char *column, const char *text);

// Inserts the row whose every column has been set, waiting while the table is full.
int spc_insert(const char *table);

// The same, but after `timeout` seconds it gives `SPC_NOT_YET`, and the columns stay set.
int spc_try_insert(const char *table, double timeout);

// Inserts `rows` rows from `count` columns. It gives `SPC_NOT_YET` if the table stays full for
// `timeout` seconds. `inserted`, unless null, gets the number of rows that went in.
int spc_insert_batch(const char *table,
                     size_t rows,
                     const struct spc_column *columns,
                     size_t count,
                     double timeout,
                     size_t *inserted);

// Returns once this thread's inserts are visible to all.
int spc_flush(const char *table);

// Declares that this thread will insert no more. The end of a role does the same.
int spc_close(const char *table);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SPIDERCUBE_H */
