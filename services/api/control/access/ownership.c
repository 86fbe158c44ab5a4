/* Who may do what with a sandbox or a snapshot that belongs to a user. */
#include "services/api/control/access/ownership.h"

Standing ownership_decide(const Caller *caller, Ownership of, Need need) {
    bool is_admin = caller_is_admin(caller);
    bool is_shared =
        json_lists(of.shared_with, caller->user) || json_lists(of.shared_with, EVERYONE);

    if (!*of.owner || streq(of.owner, caller->user) || (is_shared && need != NEED_DELETE))
        return STANDING_ALLOWED;
    if (is_admin)
        return need == NEED_USE ? STANDING_NEEDS_REASON : STANDING_ALLOWED;
    if (caller->rights.oversees && need == NEED_SEE)
        return STANDING_ALLOWED;
    return is_shared || caller->rights.oversees ? STANDING_REFUSED : STANDING_HIDDEN;
}
