/* Runs a blocking call on a thread of its own, so that the event loop never waits for it. */
#pragma once

/* `work` runs on the new thread, and may touch nothing that the loop uses meanwhile. `done` runs
 * on the loop afterwards. The thread inherits the process's confinement. */
int job_start(void (*work)(void *userdata), void (*done)(void *userdata), void *userdata);
