// Streams, events and graphs.
#include <utility>

#include "stand_in.hpp"

struct Graph {
    Context* context;
    std::vector<Work> work;
};

struct Queue {
    Context* context;
    std::deque<Work> waiting;
    uint64_t queued = 0, done = 0;
    Graph* capture = nullptr;
};

struct Event {
    Context* context;
    bool timed;
    std::shared_ptr<Queue> queue;
    // How much of the queue's work comes before it.
    uint64_t position = 0;
    std::shared_ptr<uint64_t> time;

    bool is_reached() const { return !queue || queue->done >= position; }
};

// Time is a count of work done, in milliseconds.
static uint64_t now;

static Status run_until(Queue& queue, uint64_t position) {
    for (; queue.done < position; queue.done++, now++) {
        const Work work = std::move(queue.waiting.front());
        queue.waiting.pop_front();
        if (!queue.context->fault) queue.context->fault = perform(work);
    }
    return queue.context->fault;
}

// The default stream is not modelled, since nothing should use it.
#define REQUIRE_STREAM(stream) REQUIRE(stream && (*stream)->context == current, INVALID_HANDLE)

Status enqueue(Stream stream, Work work) {
    REQUIRE_STREAM(stream);
    Queue& queue = **stream;
    if (queue.capture) {
        queue.capture->work.push_back(std::move(work));
    } else {
        queue.waiting.push_back(std::move(work));
        queue.queued++;
    }
    return current->fault;
}

extern "C" {

Status cuStreamCreate(Stream* stream, unsigned flags) {
    LOCK;
    constexpr unsigned NON_BLOCKING = 1;
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(flags == NON_BLOCKING, INVALID_VALUE);
    *stream = new std::shared_ptr<Queue>(new Queue{current, {}});
    return SUCCESS;
}

Status cuStreamDestroy_v2(Stream stream) {
    LOCK;
    REQUIRE_STREAM(stream);
    REQUIRE(!(*stream)->capture, ILLEGAL_STATE);
    // What is queued still runs, and this is the last chance.
    run_until(**stream, (*stream)->queued);
    delete stream;
    return SUCCESS;
}

Status cuStreamSynchronize(Stream stream) {
    LOCK;
    REQUIRE_STREAM(stream);
    REQUIRE(!capturing && !(*stream)->capture, CAPTURE_UNSUPPORTED);
    return run_until(**stream, (*stream)->queued);
}

Status cuStreamWaitEvent(Stream stream, Event* event, unsigned flags) {
    LOCK;
    REQUIRE(flags == 0 && !capturing, INVALID_VALUE);
    const auto wait = [event = *event] { return event.queue ? run_until(*event.queue, event.position) : SUCCESS; };
    return enqueue(stream, {{}, wait});
}

Status cuEventCreate(Event** event, unsigned flags) {
    constexpr unsigned DISABLE_TIMING = 2;
    REQUIRE(current, INVALID_CONTEXT);
    *event = new Event{current, !(flags & DISABLE_TIMING), {}, 0, {}};
    return SUCCESS;
}

Status cuEventDestroy_v2(Event* event) {
    LOCK;
    delete event;
    return SUCCESS;
}

Status cuEventRecord(Event* event, Stream stream) {
    LOCK;
    REQUIRE_STREAM(stream);
    REQUIRE(event->context == current && !capturing, INVALID_HANDLE);
    *event = {current, event->timed, *stream, (*stream)->queued + 1, std::make_shared<uint64_t>()};
    return enqueue(stream, {{}, [time = event->time] { return *time = now, SUCCESS; }});
}

Status cuEventQuery(Event* event) {
    LOCK;
    return event->is_reached() ? event->context->fault : NOT_READY;
}

Status cuEventSynchronize(Event* event) {
    LOCK;
    REQUIRE(!capturing, CAPTURE_UNSUPPORTED);
    return event->queue ? run_until(*event->queue, event->position) : SUCCESS;
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    LOCK;
    REQUIRE(start->timed && end->timed && start->queue && end->queue, INVALID_HANDLE);
    REQUIRE(start->context == end->context, INVALID_HANDLE);
    REQUIRE(start->is_reached() && end->is_reached(), NOT_READY);
    *milliseconds = int64_t(*end->time - *start->time);
    return SUCCESS;
}

// The global mode would break other threads' calls, so it is refused.
Status cuStreamBeginCapture_v2(Stream stream, int mode) {
    LOCK;
    constexpr int THREAD_LOCAL = 1;
    REQUIRE_STREAM(stream);
    REQUIRE(mode == THREAD_LOCAL, INVALID_VALUE);
    REQUIRE(!(*stream)->capture, ILLEGAL_STATE);
    (*stream)->capture = new Graph{current, {}};
    capturing = true;
    return SUCCESS;
}

Status cuStreamEndCapture(Stream stream, Graph** graph) {
    LOCK;
    REQUIRE_STREAM(stream);
    REQUIRE(capturing && (*stream)->capture, ILLEGAL_STATE);
    *graph = std::exchange((*stream)->capture, nullptr);
    capturing = false;
    return SUCCESS;
}

Status cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long flags) {
    LOCK;
    REQUIRE(flags == 0, INVALID_VALUE);
    *instance = new Graph(*graph);
    return SUCCESS;
}

Status cuGraphLaunch(Graph* instance, Stream stream) {
    LOCK;
    REQUIRE(instance->context == current, INVALID_CONTEXT);
    counts.graphs++;
    for (const Work& work : instance->work)
        if (const Status status = enqueue(stream, work)) return status;
    return SUCCESS;
}

Status cuGraphDestroy(Graph* graph) {
    LOCK;
    delete graph;
    return SUCCESS;
}

Status cuGraphExecDestroy(Graph* instance) { return cuGraphDestroy(instance); }
}
