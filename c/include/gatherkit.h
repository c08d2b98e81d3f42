/* gatherkit: gather and allgather on threads, over TCP, or on your own transport.
 *
 * Lengths and counts are in bytes. All ranks make the same calls in the same order. A pointer is
 * NULL, or valid for the length given with it; NULL is refused unless that length is 0 or the
 * comment allows it. A handle is not used once it is freed.
 */

#ifndef GATHERKIT_H
#define GATHERKIT_H

/* Generated from c/src by cbindgen. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. After TIMEOUT, TRANSPORT or INTERNAL the output holds unspecified bytes,
// nothing touches the buffers any more, and the communicator can only be freed. After any other
// error nothing was started, and it works as before.
typedef enum gatherkit_status {
  // Success.
  GATHERKIT_OK = 0,
  // A null pointer, a short buffer, a root that is no rank, and the like.
  GATHERKIT_ERROR_ARGUMENT = 1,
  // The algorithm is unknown, or cannot serve this call.
  GATHERKIT_ERROR_ALGORITHM = 2,
  // The ranks asked for different things.
  GATHERKIT_ERROR_DISAGREEMENT = 3,
  // Another rank cannot take part.
  GATHERKIT_ERROR_REFUSED = 4,
  // Memory, threads, sockets or tags have run out, or the system refused them.
  GATHERKIT_ERROR_RESOURCES = 5,
  // The plan is still in flight.
  GATHERKIT_ERROR_BUSY = 6,
  // The ranks did not meet.
  GATHERKIT_ERROR_MEETING = 7,
  // Nothing moved for as long as the timeout.
  GATHERKIT_ERROR_TIMEOUT = 8,
  // A peer died, or the transport failed.
  GATHERKIT_ERROR_TRANSPORT = 9,
  // An earlier failure broke the communicator.
  GATHERKIT_ERROR_BROKEN = 10,
  // A bug in gatherkit.
  GATHERKIT_ERROR_INTERNAL = 11,
} gatherkit_status;

// Every rank's block, from a call that did not know their lengths.
typedef struct gatherkit_blocks gatherkit_blocks;

// One rank's end of a group. Threads may share one, but not while it is being set or freed.
typedef struct gatherkit_comm gatherkit_comm;

// A call that is built and checked once, and run many times. One thread uses it at a time.
typedef struct gatherkit_plan gatherkit_plan;

// A run in flight. One thread uses it at a time.
typedef struct gatherkit_request gatherkit_request;

// Any gather or allgather. Zeros are the defaults, and all ranks give the same.
typedef struct gatherkit_call {
  // Whether only `root` gets the blocks. By default every rank does.
  bool gather;
  // The root of a gather.
  uint32_t root;
  // The length of every block, unless there are `counts`.
  size_t bytes;
  // The length of each rank's block. May be NULL.
  const size_t *counts;
  // Where each rank's block starts in the output. With NULL they are packed in rank order.
  const size_t *displacements;
  // Whether a rank with an output has its own block there already. Its input is then ignored.
  bool in_place;
  // "NAME" or "NAME:key=value,...". With NULL it is "auto".
  const char *algorithm;
} gatherkit_call;

// How a process finds its job. Zeros are the defaults.
typedef struct gatherkit_meeting {
  // The "host:port" where rank 0 listens. With NULL, the address, the rank, the number of ranks
  // and the token come from the variables of gatherkit, torchrun, mpirun or srun.
  const char *address;
  // This rank.
  uint32_t rank;
  // The number of ranks.
  uint32_t ranks;
  // A secret of up to 255 bytes that all ranks have. With none, the address must be on the
  // loopback interface. Neither it nor any other traffic is encrypted.
  const char *token;
  // The seconds to wait for the other ranks; by default 60.
  double timeout;
  // Ranks of one host form one node only if they have the same part.
  uint32_t part;
  // Whether TCP carries everything, inside a node too. All ranks must agree.
  bool no_shared_memory;
} gatherkit_meeting;

// An ordered, reliable stream of bytes to and from every other rank.
//
// The functions are called one at a time, from any thread. They must not block, unwind, or call
// gatherkit. `write` and `read` return how many bytes they moved, or else a negative errno, which
// is -EAGAIN if none can move now. A return of 0 means that the peer is gone.
typedef struct gatherkit_transport {
  // The first argument of each function.
  void *context;
  // This rank.
  uint32_t rank;
  // The number of ranks.
  uint32_t ranks;
  // The node of every rank, the same on all. With NULL each has a node of its own.
  const uint32_t *nodes;
  // Sends a prefix of the bytes. What it accepts must arrive with no further call.
  ptrdiff_t (*write)(void *context, uint32_t to, const void *bytes, size_t len);
  // Fills a prefix of the buffer.
  ptrdiff_t (*read)(void *context, uint32_t from, void *buffer, size_t len);
  // Returns a descriptor that poll() finds ready when the stream is, or -1. A rank that waits
  // then sleeps on it. May be NULL.
  int (*descriptor)(void *context, uint32_t peer, bool for_writing);
  // Ends the streams, so that the peers' reads return 0. It is the last call, and is made once,
  // even if the transport is refused. May be NULL.
  void (*close)(void *context);
} gatherkit_transport;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Gathers every rank's input, all of one length, into every rank's output, in rank order. An
// output may be longer than that, and must not overlap the input.
enum gatherkit_status gatherkit_allgather(const struct gatherkit_comm *comm,
                                          const void *input,
                                          size_t input_len,
                                          void *output,
                                          size_t output_len);

// Like gatherkit_allgather, where rank r has `counts[r]` bytes.
enum gatherkit_status gatherkit_allgatherv(const struct gatherkit_comm *comm,
                                           const void *input,
                                           size_t input_len,
                                           void *output,
                                           size_t output_len,
                                           const size_t *counts);

// Like gatherkit_allgather, but the output is ignored except on `root`.
enum gatherkit_status gatherkit_gather(const struct gatherkit_comm *comm,
                                       const void *input,
                                       size_t input_len,
                                       void *output,
                                       size_t output_len,
                                       uint32_t root);

// Like gatherkit_gather, where rank r has `counts[r]` bytes. Every rank gives all the counts.
enum gatherkit_status gatherkit_gatherv(const struct gatherkit_comm *comm,
                                        const void *input,
                                        size_t input_len,
                                        void *output,
                                        size_t output_len,
                                        const size_t *counts,
                                        uint32_t root);

// Runs any call once: in place, with displacements, or by a named algorithm.
enum gatherkit_status gatherkit_run(const struct gatherkit_comm *comm,
                                    const struct gatherkit_call *call,
                                    const void *input,
                                    size_t input_len,
                                    void *output,
                                    size_t output_len);

// Copies the root's buffer to every other rank. It has one length on all.
enum gatherkit_status gatherkit_broadcast(const struct gatherkit_comm *comm,
                                          void *buffer,
                                          size_t len,
                                          uint32_t root);

// Waits until every rank has called it.
enum gatherkit_status gatherkit_barrier(const struct gatherkit_comm *comm);

// Gives every rank all inputs, whose lengths only their owners know.
enum gatherkit_status gatherkit_allgather_any(const struct gatherkit_comm *comm,
                                              const void *input,
                                              size_t input_len,
                                              struct gatherkit_blocks **blocks);

// Like gatherkit_allgather_any, but except on `root` the result holds no block.
enum gatherkit_status gatherkit_gather_any(const struct gatherkit_comm *comm,
                                           const void *input,
                                           size_t input_len,
                                           uint32_t root,
                                           struct gatherkit_blocks **blocks);

// Finds the block of `rank`. Its bytes have no particular alignment, and last as long as `blocks`.
enum gatherkit_status gatherkit_blocks_get(const struct gatherkit_blocks *blocks,
                                           uint32_t rank,
                                           const void **bytes,
                                           size_t *len);

// Frees them, unless it is NULL.
void gatherkit_blocks_free(struct gatherkit_blocks *blocks);

// This rank, or UINT32_MAX for NULL.
uint32_t gatherkit_comm_rank(const struct gatherkit_comm *comm);

// The number of ranks, or 0 for NULL.
uint32_t gatherkit_comm_ranks(const struct gatherkit_comm *comm);

// The node of `rank`, or UINT32_MAX if there is no such rank.
uint32_t gatherkit_comm_node(const struct gatherkit_comm *comm, uint32_t rank);

// Fails a call that has been waited for this long with nothing moving. By default there is no
// limit. Sub-groups share it.
enum gatherkit_status gatherkit_comm_set_timeout(struct gatherkit_comm *comm, double seconds);

// Says whether the ranks check that they agree, as by default they do. All must choose alike.
// Without checks a disagreement or one rank's bad argument can hang the others, as in MPI.
enum gatherkit_status gatherkit_comm_set_checks(struct gatherkit_comm *comm, bool checks);

// Starts a thread that moves requests while the caller computes. If that fails, the communicator
// is broken.
enum gatherkit_status gatherkit_comm_start_progress(struct gatherkit_comm *comm);

// Makes a communicator of the ranks that give one `colour`, in the order of their keys. It shares
// the transport, so a failure breaks both.
enum gatherkit_status gatherkit_comm_split(const struct gatherkit_comm *comm,
                                           uint32_t colour,
                                           uint32_t key,
                                           struct gatherkit_comm **part);

// Frees it, unless it is NULL. The transport ends with the last of its communicators, plans and
// requests, and peers that still wait for this rank then get an error.
void gatherkit_comm_free(struct gatherkit_comm *comm);

// Fills `comms` with a communicator for each of `ranks` threads, from 1 to 1,024, in rank order.
// The caller starts the threads.
enum gatherkit_status gatherkit_comm_for_threads(uint32_t ranks, struct gatherkit_comm **comms);

// Waits for all ranks of a job of processes, which then use TCP between hosts and shared memory
// inside each. `meeting` may be NULL for the defaults.
enum gatherkit_status gatherkit_comm_over_tcp(const struct gatherkit_meeting *meeting,
                                              struct gatherkit_comm **comm);

// Builds a plan together with the other ranks. It keeps nothing that `call` points to.
enum gatherkit_status gatherkit_plan_new(const struct gatherkit_comm *comm,
                                         const struct gatherkit_call *call,
                                         struct gatherkit_plan **plan);

// The algorithm that it runs, with every parameter, or NULL for NULL. It lasts as long as `plan`.
const char *gatherkit_plan_algorithm(const struct gatherkit_plan *plan);

// Runs it and waits for the end. Only this rank hears of a bad argument, and may try again.
enum gatherkit_status gatherkit_plan_run(struct gatherkit_plan *plan,
                                         const void *input,
                                         size_t input_len,
                                         void *output,
                                         size_t output_len);

// Starts a run. Until gatherkit_request_wait, nothing may change the input or use the output.
// A plan has one run at a time, and runs of different plans may be started in any order.
enum gatherkit_status gatherkit_plan_start(struct gatherkit_plan *plan,
                                           const void *input,
                                           size_t input_len,
                                           void *output,
                                           size_t output_len,
                                           struct gatherkit_request **request);

// Frees it, unless it is NULL. A request of its own goes on.
void gatherkit_plan_free(struct gatherkit_plan *plan);

// Does whatever can be done without waiting, and says whether gatherkit_request_wait would now
// return at once, as it would after a failure.
enum gatherkit_status gatherkit_request_test(struct gatherkit_request *request, bool *done);

// Waits for the end, and frees the request whatever it returns. Every request needs this call.
enum gatherkit_status gatherkit_request_wait(struct gatherkit_request *request);

// The cause of this thread's last failure, or "" if it has had none. It is valid until the
// thread's next failure.
const char *gatherkit_last_error(void);

// A few words for any status, which stay valid.
const char *gatherkit_status_text(int status);

// The library's version, such as "0.1.0".
const char *gatherkit_version(void);

// Makes a communicator on a copy of `transport`. It does not communicate.
enum gatherkit_status gatherkit_comm_over_transport(const struct gatherkit_transport *transport,
                                                    struct gatherkit_comm **comm);

// Tries a transport with messages of many sizes and every algorithm, and closes it. All ranks call
// it together.
enum gatherkit_status gatherkit_transport_check(const struct gatherkit_transport *transport);

#ifdef __cplusplus
} // extern "C"
#endif // __cplusplus

#endif /* GATHERKIT_H */
