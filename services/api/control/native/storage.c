/* Reports what holds the storage, for `bulkhead storage`. */
#include "services/api/control/native/native.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/space/space.h"
#include "services/api/store/garbage.h"
#include "services/common/quantity.h"

#define OBJECTS_MAX 1000
#define PAGE_ROWS 100

/* The largest first. The project and the limit may be NULL, for all. */
static int list_objects(const char *project_id, const char *limit, json_object **ret,
                        Error *error) {
    AUTO_JSON json_object *sizes = json_empty();

    json_object_object_foreach (reading_last()->bytes, id, bytes)
        if (!project_id || streq(NUMBER(stored_owner(id)), project_id))
            json_object_object_add(sizes, id, json_object_get(bytes));
    return db_storage_list(sizes, project_id, limit, ret, error);
}

static json_object *describe_use(const StorageUse *use) {
    return JSON_PACK({"bytes", json_int(use->charged)},
                     {"limit_bytes", use->limit == NO_LIMIT ? NULL : json_int(use->limit)});
}

static json_object *describe_account(const Account *account) {
    json_object *description = describe_use(&account->own);

    json_object_object_add(description, "set_aside_bytes", json_int(account->set_aside));
    json_object_object_add(description, "left_bytes", json_int(account_headroom(account).bytes));
    return description;
}

/* The caller's project, with its largest objects. */
int route_storage(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    AUTO_JSON json_object *objects = NULL;
    Account *account = NULL;

    if (account_provide(project->id, &account, error) < 0 || space_refresh(error) < 0 ||
        list_objects(NUMBER(project->id), NUMBER(OBJECTS_MAX), &objects, error) < 0 ||
        rows_keep_visible(&request->caller, objects, "id", error) < 0)
        return -EIO;

    AUTO_JSON json_object *names = project_scope(project, NULL);
    json_object *description = describe_account(account);
    json_merge(description, names);
    json_object_object_add(description, "objects", TAKE(objects));
    return respond_json(request, 200, description);
}

/* Adds those that hold something. */
static int add_accounts(json_object *report, Error *error) {
    AUTO_ROW ProjectRows rows = {0};
    const StorageUse *last = NULL;

    if (db_projects_all(&rows, error) < 0)
        return -EIO;
    for (size_t i = 0; i < rows.count; i++) {
        const ProjectRow *row = &rows.items[i];
        const Account *account = account_find(row->id);
        if (!account || (account->own.weight == 0 && account->own.charged == 0))
            continue;

        json_object *project = describe_account(account);
        CHANGE(project, FROM(row, organisation), {"project", json_str(row->name)});
        json_object_array_add(json_member(report, "projects"), project);
        if (last == account->organisation)
            continue;
        json_object *organisation = describe_use(last = account->organisation);
        CHANGE(organisation, FROM(row, organisation));
        json_object_array_add(json_member(report, "organisations"), organisation);
    }
    return 0;
}

static int make_report(json_object **ret, Error *error) {
    json_object *objects = NULL;

    if (accounts_load(error) < 0 || space_refresh(error) < 0 ||
        list_objects(NULL, NULL, &objects, error) < 0)
        return -EIO;
    AUTO_JSON json_object *report =
        JSON_PACK({"size_bytes", json_int(reading_last()->size)},
                  {"available_bytes", json_int(reading_last()->available)},
                  {"kept_free_bytes", json_int(accounts_floor())}, {"organisations", json_array()},
                  {"projects", json_array()}, {"objects", objects});
    if (add_accounts(report, error) < 0)
        return -EIO;
    json_object_put(*ret);
    *ret = TAKE(report);
    return 0;
}

int report_for_root(IpcCall *call, Answer *answer, Error *error) {
    static json_object *report;
    const char *list = NULL;
    int64_t skip = 0;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("list", &list, OPTIONAL, 1, 32),
                    FIELD_INTEGER("skip", &skip, OPTIONAL, 0, INT32_MAX)) < 0 ||
        (!list && make_report(&report, error) < 0))
        return -EINVAL;
    if (!list) {
        answer->result = json_empty();
        JSON_COPY(answer->result, report, "size_bytes", "available_bytes", "kept_free_bytes");
        return 0;
    }

    json_object *rows = json_member(report, list);
    if (!json_object_is_type(rows, json_type_array))
        return ERROR_SET(error, ERR_CONFLICT, "api has been restarted; try again");
    json_object *page = json_array();
    for (size_t i = (size_t)skip; i < MIN_OF(json_length(rows), (size_t)skip + PAGE_ROWS); i++)
        json_object_array_add(page, json_object_get(json_object_array_get_idx(rows, i)));
    answer->result = JSON_PACK({"rows", page});
    return 0;
}
