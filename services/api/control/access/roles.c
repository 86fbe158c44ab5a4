/* Roles, and what a key may do when it is a user's too. */
#include "services/api/control/access/roles.h"

static const struct {
    const char *name;
    Rights rights;
} roles[] = {
    {"auditor", {ROLE_AUDITOR, .oversees = true}},
    {"organisation-auditor", {ROLE_AUDITOR, .wide = true, .oversees = true}},
    {"user", {ROLE_USER}},
    {"project-admin", {ROLE_PROJECT_ADMIN, .oversees = true}},
    {"admin", {ROLE_ADMIN, .wide = true, .oversees = true}},
};

int rights_parse(const char *name, Rights *ret, Error *error) {
    for (size_t i = 0; i < COUNT(roles); i++)
        if (streq(roles[i].name, name)) {
            *ret = roles[i].rights;
            return 0;
        }
    return ERROR_SET(
        error, ERR_INVALID_ARGUMENT,
        "\"role\" must be admin, project-admin, user, auditor or organisation-auditor");
}

const char *rights_name(Rights rights) {
    const char *name = NULL;

    for (size_t i = 0; i < COUNT(roles); i++)
        if (roles[i].rights.role == rights.role && (!name || rights.wide))
            name = roles[i].name;
    return name;
}

/* A user reads values, so to oversee as well would be more than either role alone gives. */
Rights rights_limit(Rights key, Rights granted) {
    Role role = MIN_OF(key.role, granted.role);

    return (Rights){role, key.wide && granted.wide,
                    role != ROLE_USER && key.oversees && granted.oversees};
}

bool rights_cover(Rights admin, Rights other) {
    return admin.role == ROLE_ADMIN || (admin.role == ROLE_PROJECT_ADMIN && !other.wide);
}
