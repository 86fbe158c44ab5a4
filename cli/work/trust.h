/* Asks before a project file gets what only its reader should give. */
#pragma once

#include "cli/work/project_file.h"

/* A yes holds for that path and that content. --trust stands for one, this time. */
int trust_check(const ProjectFile *file, const Arguments *arguments, Error *error);
