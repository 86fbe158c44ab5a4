/* Runs a blocking call on a thread of its own, so that the event loop never waits for it. */
#include "services/common/job.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "libipc/loop.h"

typedef struct Job {
    void (*work)(void *userdata);
    void (*done)(void *userdata);
    void *userdata;
    pthread_t thread;
    int finished;
    sd_event_source *source;
} Job;

static void *run(void *userdata) {
    Job *job = userdata;

    job->work(job->userdata);
    eventfd_write(job->finished, 1);
    return NULL;
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    AUTO_FREE Job *job = userdata;

    pthread_join(job->thread, NULL);
    loop_cancel(&job->source);
    closep(&job->finished);
    job->done(job->userdata);
    return 0;
}

int job_start(void (*work)(void *userdata), void (*done)(void *userdata), void *userdata) {
    int finished = eventfd(0, EFD_CLOEXEC);
    if (finished < 0)
        return negative_errno();

    Job *job = NEW(Job);
    *job = (Job){.work = work, .done = done, .userdata = userdata, .finished = finished};
    int r = pthread_create(&job->thread, NULL, run, job);
    if (r != 0) {
        close(finished);
        free(job);
        return -r;
    }
    loop_watch(&job->source, finished, EPOLLIN, on_finished, job);
    return 0;
}
