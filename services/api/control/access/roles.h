/* Roles, and what a key may do when it is a user's too. */
#pragma once

#include "libipc/text.h"

/* Each may do all that those before it may. */
typedef enum Role {
    ROLE_AUDITOR, /* reads what there is, and changes nothing */
    ROLE_USER,
    ROLE_PROJECT_ADMIN, /* also manages the project's keys and roles, and stops what is private */
    ROLE_ADMIN,         /* also manages the organisation: its projects, users, quotas and secrets */
} Role;

typedef struct Rights {
    Role role;
    bool wide;     /* it holds in every project of the organisation */
    bool oversees; /* it sees that users' private things exist, and their records */
} Rights;

#define FIELD_ROLE(out, required) FIELD_STRING("role", out, required, 1, 32)

int rights_parse(const char *name, Rights *ret, Error *error);
const char *rights_name(Rights rights);
/* What a key may do whose user has been granted that in the project. */
Rights rights_limit(Rights key, Rights granted);
/* Whether an admin with the first may give the second away, or take it away. */
bool rights_cover(Rights admin, Rights other);
