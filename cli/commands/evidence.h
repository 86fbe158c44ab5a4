/* `bulkhead evidence`. */
#pragma once

#include "cli/base/arguments.h"

int command_evidence_export(const Arguments *arguments, Error *error);
int command_evidence_verify(const Arguments *arguments, Error *error);
int command_evidence_key(const Arguments *arguments, Error *error);
