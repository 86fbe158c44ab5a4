/* What AWS's errors mean. */
#pragma once

/* The code in an error's XML or JSON if it is a known one, with its meaning. Otherwise NULL. */
const char *sts_known_code(const char *text);
