/* Moves facts about sandboxes from the database into credd's chain: the gateway's decisions,
 * lifecycle events and descriptions. Only evidence reads them there. For use in tasks. */
#pragma once

#include "libipc/text.h"

void facts_start(void);
/* For after a change that may have made some. Without it they wait for some seconds. */
void facts_expect(void);
/* Returns once the chain has those that were waiting. */
int facts_flush(Error *error);
