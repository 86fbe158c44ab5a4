/* How many audit records each organisation, project and key or sandbox may still make. */
#include "services/common/allowance.h"

#include <json-c/linkhash.h>
#include <sys/statfs.h>

#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/id.h"
#include "services/common/log.h"
#include "services/common/task.h"

#define FILE_NAME "allowances"
#define FORMAT 1
#define SAVE_INTERVAL (60 * SEC)
#define NAME_SIZE (3 * (NAME_LENGTH_MAX + 1))
#define MEASURE_INTERVAL (5 * SEC)
/* Records a second that a project gets back however low audit.records is set. */
#define REFILL_LEAST 2.0
/* Without that setting. */
#define RECORDS_LEAST UINT64_C(1000)
#define RECORDS_MOST UINT64_C(10000000)
/* For each record of a project: an organisation has four times as many of each of three kinds, each
 * record of egress has a copy among the chain's facts, and one takes up to 1 KiB of the disk. That
 * leaves a fifth for other organisations. */
#define DISK_PER_RECORD (20 * KIB)

typedef enum Level {
    ORGANISATION,
    PROJECT,
    SOURCE,
    LEVELS
} Level;

static const double shares[LEVELS] = {4, 1, 0.5};

/* In records, so that a change of the settings applies at once. */
typedef struct Account {
    Level level;
    double spent, paced;
    uint64_t time; /* at which those held */
    bool reported;
} Account;

/* By "ORGANISATION", "ORGANISATION/PROJECT" or "ORGANISATION/PROJECT/SOURCE". */
static struct lh_table *accounts;

static uint64_t disk_room = RECORDS_MOST * DISK_PER_RECORD;

uint64_t allowances_room(void) {
    return disk_room;
}

void allowances_set_room(uint64_t bytes) {
    disk_room = bytes;
}

static double capacity_of(const Account *account) {
    uint64_t fitting = MIN_OF(disk_room / DISK_PER_RECORD, RECORDS_MOST);
    uint64_t records = this_daemon.settings.audit_records;

    if (!records)
        records = fitting > RECORDS_LEAST ? fitting : RECORDS_LEAST;
    return (double)records * shares[account->level];
}

/* Records a second. */
static double refill_of(const Account *account) {
    const Settings *settings = &this_daemon.settings;
    double rate = capacity_of(account) / (double)(settings->audit_days * 24 * 3600);
    double least = settings->audit_records ? REFILL_LEAST * shares[account->level] : 0;

    return rate > least ? rate : least;
}

static Account *refill(Account *account, uint64_t now) {
    double seconds = now > account->time ? (double)(now - account->time) / SEC : 0;

    account->spent -= MIN_OF(account->spent, seconds * refill_of(account));
    account->paced -= MIN_OF(account->paced, seconds * PACE_RATE);
    account->time = now;
    return account;
}

static void free_account(struct lh_entry *entry) {
    free(lh_entry_k(entry));
    free(lh_entry_v(entry));
}

static Account *provide(const char *name, Level level) {
    void *found = NULL;

    if (!accounts)
        accounts = must(lh_kchar_table_new(64, free_account));
    if (lh_table_lookup_ex(accounts, name, &found))
        return found;
    Account *account = NEW(Account);
    account->level = level;
    lh_table_insert(accounts, must(strdup(name)), account);
    return account;
}

static Account *account_of(const Payer *payer, Level level, uint64_t now,
                           char name[static NAME_SIZE]) {
    const char *const parts[LEVELS] = {payer->organisation, payer->project, payer->source};
    char *end = name;

    for (Level each = 0; each <= level; each++) {
        end = mempcpy(end, parts[each], strnlen(parts[each], NAME_LENGTH_MAX));
        *end++ = each < level ? '/' : '\0';
    }
    return refill(provide(name, level), now);
}

static Level levels_of(const Payer *payer) {
    return payer->source ? LEVELS : SOURCE;
}

void allowance_charge(const Payer *payer, size_t bytes, uint64_t now) {
    size_t records = (bytes + RECORD_UNIT - 1) / RECORD_UNIT;
    char name[NAME_SIZE];

    for (Level level = 0; level < levels_of(payer); level++) {
        Account *account = account_of(payer, level, now, name);
        account->spent += (double)records;
        if (account->reported || account->spent < capacity_of(account))
            continue;
        account->reported = true;
        log_warning("%s has used up its audit records, and is slowed down; see audit.records",
                    name);
    }
}

void pace_charge(const Payer *payer, uint64_t now) {
    account_of(payer, SOURCE, now, (char[NAME_SIZE]){0})->paced++;
}

static uint64_t time_to_repay(double spent, double capacity, double rate) {
    return spent + 1 > capacity ? (uint64_t)((spent + 1 - capacity) / rate * SEC) + 1 : 0;
}

uint64_t allowance_wait(const Payer *payer, uint64_t now) {
    char name[NAME_SIZE];
    uint64_t longest = 0;

    for (Level level = 0; level < levels_of(payer); level++) {
        const Account *account = account_of(payer, level, now, name);
        uint64_t wait = time_to_repay(account->spent, capacity_of(account), refill_of(account));
        longest = wait > longest ? wait : longest;
    }
    return longest;
}

uint64_t pace_wait(const Payer *payer, uint64_t now) {
    const Account *account = account_of(payer, SOURCE, now, (char[NAME_SIZE]){0});

    return time_to_repay(account->paced, PACE_BURST, PACE_RATE);
}

/* Across restarts */

json_object *allowances_describe(uint64_t now) {
    json_object *spent = json_empty();

    for (struct lh_entry *entry = accounts ? lh_table_head(accounts) : NULL, *next; entry;
         entry = next) {
        const Account *account = refill(lh_entry_v(entry), now);
        next = lh_entry_next(entry);
        if (account->spent >= capacity_of(account) / 100)
            json_object_object_add(spent, lh_entry_k(entry), json_int((int64_t)account->spent));
        else if (account->spent <= 0 && account->paced <= 0)
            lh_table_delete_entry(accounts, entry);
    }
    return JSON_PACK({"format", json_int(FORMAT)}, {"time", json_int((int64_t)now)},
                     {"spent", spent});
}

void allowances_load(json_object *saved) {
    json_object *spent = json_member(saved, "spent");

    if (json_integer(saved, "format") != FORMAT || !json_object_is_type(spent, json_type_object))
        return;
    json_object_object_foreach (spent, name, records) {
        const char *slash = strchr(name, '/');
        Level level = !slash ? ORGANISATION : slash == strrchr(name, '/') ? PROJECT : SOURCE;
        Account *account = provide(name, level);
        account->spent = json_object_get_double(records);
        account->time = (uint64_t)json_integer(saved, "time");
    }
}

static int (*save_text)(const char *text);

static void keep_saving(void *userdata) {
    for (bool saved_any = true;;) {
        task_sleep(SAVE_INTERVAL);
        AUTO_JSON json_object *present = allowances_describe(time_now());
        bool any = json_object_object_length(json_member(present, "spent")) > 0;
        if ((any || saved_any) && save_text(json_text(present)) >= 0)
            saved_any = any;
    }
}

void allowances_start(json_object *saved, int (*save)(const char *text)) {
    allowances_load(saved);
    save_text = save;
    task_start(keep_saving, NULL);
}

static int place = -EBADF;

static int save_file(const char *text) {
    return file_replace(place, FILE_NAME, text, 0600);
}

/* The storage has nine tenths of the disk by default, and may be a file that has yet to grow. */
static void keep_measuring(void *userdata) {
    for (struct statfs disk;; task_sleep(MEASURE_INTERVAL))
        if (fstatfs(place, &disk) >= 0)
            disk_room = MIN_OF(disk.f_blocks / 10, disk.f_bavail) * (uint64_t)disk.f_bsize;
}

void allowances_start_in(int directory) {
    AUTO_FREE char *text = file_read_trimmed(directory, FILE_NAME);
    AUTO_JSON json_object *saved = text ? json_tokener_parse(text) : NULL;

    place = directory;
    allowances_start(saved, save_file);
    task_start(keep_measuring, NULL);
}
