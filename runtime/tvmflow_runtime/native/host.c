/* Runs the host program: checks the inputs, finds their variant, places its buffers and calls its kernels. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "program.h"

#define INPUTS program.info.input_count
#define OUTPUTS program.info.output_count
#define IS_HOST (device.type == DEVICE_CPU)

struct TvmflowModel {
  char* mapped;
  Memory uploaded;
};

struct TvmflowSession {
  const char* weights;
  int32_t threads;
  double* seconds;
  /* What `working` is laid out for, and has the tables of. */
  const Variant* placed;
  int64_t *sizes, *placed_sizes;
  char** buffers;
  TvmflowTensor* outputs;
  Memory working;
  /* By buffer: what steps reserve, and each input and output that kernels cannot use where it is. */
  Memory* memory;
  /* Where a GPU's outputs come back to. */
  void** returned;
  Replay* replays;
};

static const struct {
  const char* name;
  DataType type;
} types[] = {
    [TVMFLOW_FLOAT16] = {"float16", {CODE_FLOAT, 16, 1}}, [TVMFLOW_FLOAT32] = {"float32", {CODE_FLOAT, 32, 1}},
    [TVMFLOW_FLOAT64] = {"float64", {CODE_FLOAT, 64, 1}}, [TVMFLOW_BOOL] = {"bool", {CODE_BOOL, 8, 1}},
    [TVMFLOW_INT8] = {"int8", {CODE_INT, 8, 1}},          [TVMFLOW_UINT8] = {"uint8", {CODE_UINT, 8, 1}},
    [TVMFLOW_INT16] = {"int16", {CODE_INT, 16, 1}},       [TVMFLOW_UINT16] = {"uint16", {CODE_UINT, 16, 1}},
    [TVMFLOW_INT32] = {"int32", {CODE_INT, 32, 1}},       [TVMFLOW_UINT32] = {"uint32", {CODE_UINT, 32, 1}},
    [TVMFLOW_INT64] = {"int64", {CODE_INT, 64, 1}},       [TVMFLOW_UINT64] = {"uint64", {CODE_UINT, 64, 1}},
};

static atomic_int open_models;

/* Whether only a run will tell this output's shape. */
int is_late(const TvmflowTensor* tensor) {
  for (int axis = 0; axis < tensor->rank; axis++)
    if (tensor->shape[axis] < 0) return 1;
  return 0;
}

DataType data_type(int32_t type) { return types[type].type; }

int64_t bytes_of(const TvmflowTensor* tensor) {
  int64_t nbytes = types[tensor->type].type.bits / 8;
  for (int axis = 0; axis < tensor->rank; axis++) nbytes = times(nbytes, tensor->shape[axis]);
  return nbytes;
}

static const char* missing;

static void read_features(void) {
  FILE* file = fopen("/proc/cpuinfo", "re");
  char *line = 0, *flags = 0;
  size_t size = 0;
  while (file && !flags && getline(&line, &size, file) > 0)
    if (!strncmp(line, "flags", 5) || !strncmp(line, "Features", 8)) flags = line;
  if (flags && strchr(flags, '\n')) *strchr(flags, '\n') = ' ';
  for (const Feature* feature = program.features; feature->flag && !missing; feature++)
    if (!flags || !strstr(flags, feature->flag)) missing = feature->fault;
  free(line);
  if (file) fclose(file);
}

const char* missing_feature(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_features);
  return missing;
}

const TvmflowInfo* tvmflow_info(void) { return &program.info; }

TvmflowStatus tvmflow_open(const char* path, TvmflowModel** opened, TvmflowError* error) {
  if (missing_feature()) return FAIL(TVMFLOW_UNSUPPORTED, "%s", missing);
  int64_t nbytes = program.info.weights_bytes;
  struct stat status;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return FAIL(TVMFLOW_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
  if (fstat(file, &status) || status.st_size != nbytes) {
    close(file);
    return FAIL(TVMFLOW_BAD_INPUT, "%s does not have the %lld bytes of this library's weights", path,
                (long long)nbytes);
  }
  char* mapped = nbytes ? mmap(0, nbytes, PROT_READ, MAP_PRIVATE, file, 0) : 0;
  int cause = errno;
  close(file);
  if (mapped == MAP_FAILED) return FAIL(TVMFLOW_FAILED, "cannot map %s: %s", path, strerror(cause));
  TvmflowModel* model = calloc(1, sizeof *model);
  if (!model) return munmap(mapped, nbytes), FAIL(TVMFLOW_FAILED, "out of memory");
  model->mapped = mapped;
  open_models++;
  if (!IS_HOST && (device_allocate(&model->uploaded, nbytes) ||
                   device_copy(model->uploaded.data, mapped, nbytes, TO_DEVICE) || device_wait())) {
    device_failed(error);
    return tvmflow_close(model), TVMFLOW_FAILED;
  }
  *opened = model;
  return TVMFLOW_OK;
}

void tvmflow_close(TvmflowModel* model) {
  if (!model) return;
  if (model->mapped) munmap(model->mapped, program.info.weights_bytes);
  device_free(&model->uploaded);
  free(model);
  if (!--open_models) device_rest();
}

TvmflowSession* session_create(int32_t threads) {
  TvmflowSession* session = calloc(1, sizeof *session);
  if (!session) return 0;
  session->threads = threads;
  session->sizes = calloc(2 * program.most_sizes + 1, sizeof(int64_t));
  session->placed_sizes = session->sizes + program.most_sizes;
  session->buffers = calloc(program.most_buffers, sizeof(char*));
  session->outputs = calloc(OUTPUTS, sizeof(TvmflowTensor));
  session->memory = calloc(program.most_buffers, sizeof(Memory));
  session->returned = calloc(OUTPUTS, sizeof(void*));
  if (session->sizes && session->buffers && session->outputs && session->memory && session->returned) return session;
  return tvmflow_session_close(session), NULL;
}

void session_use_weights(TvmflowSession* session, const char* weights) {
  if (weights != session->weights) session->placed = 0;
  session->weights = weights;
}

TvmflowStatus tvmflow_session_open(TvmflowModel* model, int32_t threads, TvmflowSession** session,
                                   TvmflowError* error) {
  if (threads < 0) return FAIL(TVMFLOW_BAD_INPUT, "the number of threads is negative");
  if (!(*session = session_create(threads))) return FAIL(TVMFLOW_FAILED, "out of memory");
  session_use_weights(*session, IS_HOST ? model->mapped : model->uploaded.data);
  return TVMFLOW_OK;
}

void tvmflow_session_close(TvmflowSession* session) {
  if (!session) return;
  if (!IS_HOST) forget_replays(session->replays);
  for (int buffer = 0; session->memory && buffer < program.most_buffers; buffer++) device_free(session->memory + buffer);
  for (int output = 0; session->returned && output < OUTPUTS; output++) free(session->returned[output]);
  device_free(&session->working);
  free(session->sizes), free(session->buffers), free(session->outputs), free(session->memory), free(session->returned);
  free(session);
}

const TvmflowTensor* tvmflow_outputs(const TvmflowSession* session) { return session->outputs; }

const int64_t* tvmflow_sizes(const TvmflowSession* session) { return session->sizes; }

void tvmflow_profile(TvmflowSession* session, double* seconds) { session->seconds = seconds; }

static TvmflowStatus no_variant(const TvmflowTensor* inputs, TvmflowError* error) {
  (void)FAIL(0, "the bundle has no bucket for");
  for (int input = 0; input < INPUTS && strcmp(program.info.inputs[input].name, TVMFLOW_SEED); input++) {
    append(error, " %s=(", program.info.inputs[input].name);
    for (int axis = 0; axis < inputs[input].rank; axis++)
      append(error, axis ? ", %lld" : "%lld", (long long)inputs[input].shape[axis]);
    append(error, inputs[input].rank == 1 ? ",)" : ")");
  }
  append(error, "; it was built for %s", program.accepted_shapes);
  return TVMFLOW_BAD_INPUT;
}

TvmflowStatus prepare_from(int32_t first_variant, TvmflowSession* session, const TvmflowTensor* inputs, int32_t* number,
                           TvmflowError* error) {
  for (int input = 0; input < INPUTS; input++)
    if (inputs[input].type != program.info.inputs[input].type)
      return FAIL(TVMFLOW_BAD_INPUT, "input %s must be %s", program.inputs[input].quoted_name,
                  types[program.info.inputs[input].type].name);
  const Variant* variant = program.variants + first_variant;
  while (!variant->plan(inputs, session->sizes, 0))
    if (++variant == program.variants + program.variant_count) return no_variant(inputs, error);
  TvmflowStatus status = run_steps(variant, 0, variant->prepared_steps, &(Frame){.sizes = session->sizes}, error);
  if (status) return status;
  for (int output = 0; output < OUTPUTS; output++) {
    Sizes shape = variant->output_shapes[output];
    int32_t type = program.info.outputs[output].type;
    session->outputs[output] = (TvmflowTensor){0, session->sizes + shape.first, shape.count, type};
  }
  *number = variant - program.variants;
  return TVMFLOW_OK;
}

TvmflowStatus tvmflow_prepare(TvmflowSession* session, const TvmflowTensor* inputs, int32_t* variant, int32_t* kernels,
                              TvmflowError* error) {
  int32_t number;
  TvmflowStatus status = prepare_from(0, session, inputs, &number, error);
  if (!status && variant) *variant = number;
  if (!status && kernels) *kernels = program.variants[number].call_count;
  return status;
}

static TvmflowStatus check_values(const Variant* variant, const TvmflowTensor* inputs, const int64_t* sizes,
                                  TvmflowError* error) {
  for (int input = 0; input < INPUTS; input++)
    if (program.inputs[input].fixed &&
        memcmp(inputs[input].data, program.inputs[input].fixed, bytes_of(inputs + input)))
      return FAIL(TVMFLOW_BAD_INPUT, "%s", program.inputs[input].not_fixed);
  for (const IndexRange* range = variant->ranges; range < variant->ranges + variant->range_count; range++) {
    const TvmflowTensor* tensor = inputs + range->input;
    long long low = sizes[range->bounds.first], high = sizes[range->bounds.first + 1];
    DataType type = types[tensor->type].type;
    for (int64_t position = 0, count = bytes_of(tensor) * 8 / type.bits; position < count; position++) {
      long long index = integer_at(tensor->data, type, position);
      if (index < low || index > high)
        return FAIL(TVMFLOW_BAD_INPUT, "input %s holds the index %lld, outside %lld..%lld",
                    program.inputs[range->input].quoted_name, index, low, high);
    }
  }
  return TVMFLOW_OK;
}

/* The inputs whose values are checked come to main memory for that. */
static TvmflowStatus check_on_host(const Variant* variant, const TvmflowTensor* inputs, const int64_t* sizes,
                                   TvmflowError* error) {
  TvmflowTensor copies[INPUTS + 1];
  int failed = 0;
  for (int input = 0; input < INPUTS; input++) {
    int is_read = program.inputs[input].fixed != 0;
    for (int range = 0; range < variant->range_count; range++) is_read |= variant->ranges[range].input == input;
    copies[input] = inputs[input];
    if (failed || !is_read || !device_holds(inputs[input].data)) continue;
    failed = !(copies[input].data = malloc(bytes_of(inputs + input) + 1)) ||
             device_copy(copies[input].data, inputs[input].data, bytes_of(inputs + input), FROM_DEVICE) || device_wait();
  }
  TvmflowStatus status = failed ? device_failed(error) : check_values(variant, copies, sizes, error);
  for (int input = 0; input < INPUTS; input++)
    if (copies[input].data != inputs[input].data) free(copies[input].data);
  return status;
}

/* Returns the end of what it wrote. */
static char* fill(char* target, const char* source, const int64_t* stored, const int64_t* shape, int rank, int width) {
  if (rank == 0 || (rank == 1 && *stored > 1)) return mempcpy(target, source, (rank ? *shape : 1) * width);
  int64_t stride = *stored > 1 ? width : 0;
  for (int axis = 1; axis < rank; axis++) stride *= stored[axis];
  for (int64_t row = 0; row < *shape; row++)
    target = fill(target, source + row * stride, stored + 1, shape + 1, rank - 1, width);
  return target;
}

static int place_working_memory(TvmflowSession* session, const Variant* variant) {
  const int64_t *sizes = session->sizes, *nbytes = sizes + variant->working_bytes.first;
  if (session->placed == variant && !memcmp(sizes, session->placed_sizes, variant->size_count * sizeof *sizes))
    return 0;
  session->placed = 0;
  int64_t total = 0;
  for (int buffer = 0; buffer < variant->working_bytes.count; buffer++) total += (nbytes[buffer] + 63) / 64 * 64;
  if (reserve(&session->working, total)) return -1;
  char* next = session->working.data;
  for (int buffer = 0; buffer < variant->working_bytes.count; next += (nbytes[buffer++] + 63) / 64 * 64)
    session->buffers[1 + INPUTS + OUTPUTS + buffer] = next;
  for (const Table* table = variant->tables; table < variant->tables + variant->table_count; table++)
    fill(session->buffers[table->buffer], session->weights + table->offset, sizes + table->stored.first,
         sizes + table->shape.first, table->shape.count, table->width);
  memcpy(session->placed_sizes, sizes, variant->size_count * sizeof *sizes);
  session->placed = variant;
  return 0;
}

static int place_ports(TvmflowSession* session, const TvmflowTensor* inputs, void* const* destinations, int is_stream) {
  session->buffers[WEIGHTS] = (char*)session->weights;
  /* A stream's caches are placed by the steps that extend them. */
  char is_cache[INPUTS + OUTPUTS];
  memset(is_cache, 0, sizeof is_cache);
  for (int number = 0; is_stream && number < program.streaming.state_count; number++)
    is_cache[INPUTS + program.streaming.states[number].output] = program.streaming.states[number].cache_axis >= 0;
  for (int port = 0; port < INPUTS + OUTPUTS; port++) {
    const TvmflowTensor* tensor = port < INPUTS ? inputs + port : session->outputs + port - INPUTS;
    if (is_late(tensor) || is_cache[port]) continue;
    char* given = port < INPUTS ? tensor->data : destinations ? destinations[port - INPUTS] : 0;
    if (!IS_HOST || !given || (uintptr_t)given % 64) {
      Memory* staging = session->memory + 1 + port;
      if (reserve(staging, bytes_of(tensor))) return -1;
      if (port < INPUTS && device_copy(staging->data, given, bytes_of(tensor), TO_DEVICE)) return -1;
      given = staging->data;
    }
    session->buffers[1 + port] = given;
  }
  return 0;
}

static int deliver(TvmflowSession* session, void* const* destinations) {
  for (int output = 0; output < OUTPUTS; output++) {
    TvmflowTensor* tensor = session->outputs + output;
    char* written = session->buffers[1 + INPUTS + output];
    tensor->data = destinations && destinations[output] ? destinations[output] : IS_HOST ? written : 0;
    if (!tensor->data) {
      free(session->returned[output]);
      if (!(tensor->data = session->returned[output] = malloc(bytes_of(tensor) + 1))) return -1;
    }
    if (tensor->data != written && device_copy(tensor->data, written, bytes_of(tensor), FROM_DEVICE)) return -1;
  }
  return device_wait();
}

TvmflowStatus execute(const Variant* variant, const Frame* frame, const TvmflowTensor* outputs, int threads,
                      TvmflowError* error) {
  char* const* buffers = frame->buffers;
  const int64_t* sizes = frame->sizes;
  uint64_t saved;
  if (device_begin(threads, &saved)) return device_failed(error);
  if (frame->seconds) memset(frame->seconds, 0, variant->call_count * sizeof(double));
  TvmflowStatus status = frame->seconds && device_wait() ? device_failed(error)
                         : !IS_HOST && frame->replays && !frame->seconds
                             ? replay_steps(variant, frame, outputs, error)
                             : run_steps(variant, variant->prepared_steps, variant->step_count, frame, error);
  device_end(saved);
  if (status) return status;
  int failed = 0;
  for (const Copy* copy = variant->copies; !failed && copy < variant->copies + variant->copy_count; copy++)
    failed = device_copy(buffers[1 + INPUTS + copy->output], buffers[copy->source.buffer] + copy->source.offset,
                         outputs ? bytes_of(outputs + copy->output) : copy->source.length * copy->source.type.bits / 8,
                         ON_DEVICE);
  for (const Check* check = variant->checks; !failed && check < variant->checks + variant->check_count; check++) {
    char flag = 0;
    failed = device_copy(&flag, buffers[check->flag.buffer] + check->flag.offset, 1, FROM_DEVICE) || device_wait();
    if (failed || !flag) continue;
    if (!check->bounds.count) return FAIL(TVMFLOW_BAD_INPUT, "%s", check->message);
    const int64_t* bounds = sizes + check->bounds.first;
    return FAIL(TVMFLOW_BAD_INPUT, "%s%lld..%lld", check->message, (long long)bounds[0], (long long)bounds[1]);
  }
  return failed ? device_failed(error) : TVMFLOW_OK;
}

TvmflowStatus run_prepared(TvmflowSession* session, const Variant* variant, const TvmflowTensor* inputs,
                           void* const* destinations, Held* held, TvmflowError* error) {
  TvmflowStatus status = (IS_HOST ? check_values : check_on_host)(variant, inputs, session->sizes, error);
  if (status) return status;
  for (int output = 0; destinations && output < OUTPUTS; output++)
    if (destinations[output] && is_late(session->outputs + output))
      return FAIL(TVMFLOW_BAD_INPUT, "only a run tells the size of %s: give it no destination", program.info.outputs[output].name);
  if (place_working_memory(session, variant) || place_ports(session, inputs, destinations, held != 0))
    return device_failed(error);
  Frame frame = {session->buffers, session->sizes, session->memory, session->seconds, held, &session->replays};
  status = execute(variant, &frame, session->outputs, session->threads, error);
  return status ? status : deliver(session, destinations) ? device_failed(error) : TVMFLOW_OK;
}

TvmflowStatus tvmflow_run(TvmflowSession* session, const TvmflowTensor* inputs, void* const* destinations,
                          TvmflowError* error) {
  int32_t number;
  TvmflowStatus status = prepare_from(0, session, inputs, &number, error);
  return status ? status : run_prepared(session, program.variants + number, inputs, destinations, 0, error);
}
