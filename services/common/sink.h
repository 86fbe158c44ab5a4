/* What the CLI, api and credd agree on about sinks. */
#pragma once

#define SINK_WEBHOOK "webhook"
#define SINK_OTLP "otlp"
#define SINK_SYSLOG "syslog"
#define SINK_CHAT "chat"

/* Before a webhook's key that is written in base64. */
#define SINK_KEY_PREFIX "whsec_"
/* The type of the lifecycle event that `sink test` makes up. */
#define SINK_TEST_EVENT "sink.test"
