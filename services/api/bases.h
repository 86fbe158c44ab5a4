/* Bases: a template booted once at one size and saved, for sandboxes to restore from. */
#pragma once

#include "services/api/machine.h"

/* Finds the base for the shape, making it on first use. */
int base_provide(const Shape *shape, char ret[static ID_SIZE], Error *error);
