/* What the programs tell the person who runs them, and how that person interrupts them. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "libipc/text.h"

#define EMULATION_WARNING                                                                          \
    "sandboxes run by software emulation, which is for development and is no security boundary"

/* One line on stderr, after the program's name. Control characters never reach the terminal. */
void say(const char *format, ...) PRINTF(1, 2);

/* Whether a person is there to answer. */
bool terminal_can_ask(void);
/* Prints the question, and yields the first letter of the answer in lower case. That is a line
 * break for an empty one, and 0 at the end of the input. */
char terminal_ask(const char *question);

/* Names a step once it has taken the delay, and again every ten seconds. It uses a thread, so
 * nothing may fork before progress_end(). */
void progress_begin(const char *title, uint64_t delay);
void progress_end(void);

/* Starts a thread that leaves signals to the main one. */
int thread_start(pthread_t *ret, void *(*run)(void *userdata), void *userdata);

/* Opens whichever of descriptors 0 to 2 is closed, so that no other file takes its place. */
void terminal_init(void);

/* After this, SIGINT, SIGTERM and SIGHUP only set the variable and cut system calls short, and
 * SIGPIPE is ignored. */
void interrupts_catch(void);
extern volatile sig_atomic_t interrupted;
/* Holds further interrupts back, so that cleaning up can finish. */
void interrupts_block(void);
/* Ends the process by the signal that it caught, if there was one. */
void interrupts_reraise(void);
