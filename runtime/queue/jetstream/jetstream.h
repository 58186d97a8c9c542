/* The queue on NATS JetStream, which any number of processes may share. cluster.h says how it works. */
#pragma once

#include "queue/queue.h"

queue *jetstream_queue_open(const queue_options *options, error *err);
