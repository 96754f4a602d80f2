/* Runs `fuzz FIRST COUNT`: that many seeded cases through the validator, the interpreter and the launch.
 *
 * A random program fails at its first check. So the instruction that refused the call is replaced and the call is made
 * again, until it launches. Then the program is damaged, and run again if the validator still takes it.
 */
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>

#include "fuzz.h"

enum { VARIANTS = 3, REPAIRS = 20, DAMAGES = 6 };

static long seed, calls, damaged_and_refused, damaged_and_run;
static long passed[RTCB_OPS]; /* How often each instruction was part of a program that ran to its end. */

typedef struct {
  int slot_count, overrides;
  rtcb_value values[RTCB_MAX_SLOTS];
  rtcb_geometry geometry;
  rtcb_program *select, *programs[VARIANTS];
  rtcb_function functions[VARIANTS];
  rtcb_module module;
  int variant_count;
} kernel;

static kernel it;

static void say_seed(void) { fprintf(stderr, "to repeat this case alone: fuzz %ld 1\n", seed); }

static void make_kernel(void) {
  it.slot_count = one_in(100) ? RTCB_MAX_SLOTS : 1 + below(6);
  memset(it.values, 0xbe, sizeof it.values);
  for (int i = 0; i < it.slot_count; i++) {
    it.values[i].flags = 0;
    make_value(it.values, i);
  }
  it.overrides = one_in(6) ? below(8) : 0;
  for (int axis = 0; axis < 3; axis++) {
    it.geometry.grid[axis] = hostile_integer();
    it.geometry.block[axis] = hostile_integer();
  }
  it.geometry.shared = hostile_integer();
  it.select = make_program(it.slot_count, 1);
  it.module = (rtcb_module){.device = &fuzz_device};
  it.variant_count = 1 + below(VARIANTS);
  for (int i = 0; i < it.variant_count; i++) {
    const int shared = below(3) << 14, cluster = one_in(10);
    it.programs[i] = make_program(it.slot_count, 0);
    it.functions[i] = (rtcb_function){.module = &it.module, .max_threads = 1024 >> below(6), .static_shared = shared,
                                      .allowed_shared = fuzz_device.default_shared - shared,
                                      .cluster = {2 * cluster, cluster, cluster}};
  }
}

static void count_passed(const rtcb_program *program) {
  for (int i = 0; i < program->length; i++) passed[program->code[i].op]++;
}

/* A host allocates from a planned array's shape, so that must agree with its count. */
static void allocate_outputs(rtcb_call *call) {
  for (rtcb_value *value = call->slots; value < call->slots + call->slot_count; value++) {
    if (!(value->flags & RTCB_PLANNED)) continue;
    int64_t count = 1;
    for (int i = 0; i < value->rank; i++) count *= value->shape[i];
    EXPECT(value->kind == RTCB_ARRAY && value->rank <= RTCB_MAX_RANK && count == value->count && count >= 0);
    if (!(value->flags & RTCB_SCRATCH)) value->address = 256;
  }
}

static rtcb_status launch(rtcb_call *call) {
  allocate_outputs(call);
  const size_t room = call->buffer == call->small_buffer ? sizeof call->small_buffer : RTCB_MAX_BUFFER;
  ASAN_POISON_MEMORY_REGION(call->buffer + call->program->buffer_bytes, room - (size_t)call->program->buffer_bytes);
  /* What a captured launch copies from the host is kept for good, on purpose. */
  if ((capturing = one_in(8))) __lsan_disable();
  const rtcb_status status = rtcb_launch(call);
  if (capturing) __lsan_enable();
  EXPECT(!scratch_held && !pthread_mutex_trylock((pthread_mutex_t *)&it.module.variables_lock));
  rtcb_release(&it.module.variables_lock);
  rtcb_forget_captures(&it.module);
  if (!status && !call->idle) count_passed(call->program);
  return status;
}

/* Makes the call. If an instruction refused it and `repair` is set, replaces that one. Returns whether to try again. */
static int call_once(int repair) {
  static rtcb_call the_call, *const call = &the_call;
  int largest = 0, index;
  ASAN_UNPOISON_MEMORY_REGION(call, sizeof *call);
  memset(call, 0xbe, sizeof *call);
  rtcb_begin(call, it.slot_count);
  current_call = call;
  rtcb_start(call);
  call->explains = !one_in(4);
  rtcb_clear();
  call->device = &fuzz_device;
  call->stream = one_in(2) ? call : NULL;
  call->sizes_used = one_in(30) ? RTCB_MAX_SIZES - below(4) : 0;
  if ((call->overrides = it.overrides)) call->geometry = it.geometry;
  memcpy(call->slots, it.values, it.slot_count * sizeof *it.values);
  for (int i = 0; i < it.variant_count; i++) {
    if (it.programs[i]->buffer_bytes > largest) largest = it.programs[i]->buffer_bytes;
  }
  /* The sanitizer does not see an overrun from one field of a struct into the next, unless it is told where they end. */
  ASAN_POISON_MEMORY_REGION(call->slots + it.slot_count, (RTCB_MAX_SLOTS - it.slot_count) * sizeof *call->slots);
  if (largest < COUNT(call->small_buffer)) {
    ASAN_POISON_MEMORY_REGION(call->small_buffer + largest, sizeof call->small_buffer - (size_t)largest);
  }
  calls++;
  rtcb_program *program = it.select;
  rtcb_status status = rtcb_interpret(call, program);
  if (!status) {
    count_passed(program);
    /* As a real call does: each variant in turn, and at first with no image. */
    status = RTCB_DECLINED;
    for (int i = 0; i < it.variant_count && (status == RTCB_DECLINED || status == RTCB_UNFIT); i++) {
      program = it.programs[i];
      status = rtcb_plan_image(call, program, NULL);
      if (status == RTCB_NEEDS_IMAGE) status = rtcb_plan_image(call, program, &it.functions[i]);
    }
    if (!status) status = launch(call);
  }
  EXPECT(status != RTCB_NEEDS_IMAGE && (!status || !call->explains || *rtcb_reason()));
  if (status && repair && sscanf(rtcb_reason(), "#%d ", &index) == 1 && index < program->length &&
      program->code[index].op != RTCB_OP_COMMIT) {
    rewrite(program, index, it.slot_count, program == it.select);
  }
  rtcb_end(call);
  return status != RTCB_OK;
}

static void call_damaged(void) {
  const int is_select = one_in(4);
  rtcb_program *program = is_select ? it.select : it.programs[0];
  const rtcb_program sound = *program;
  const size_t code_bytes = sound.length * sizeof *sound.code, parameter_bytes = sound.parameter_count * sizeof(int32_t);
  program->code = memcpy(exactly(code_bytes), sound.code, code_bytes);
  program->parameters = memcpy(exactly(parameter_bytes), sound.parameters, parameter_bytes);
  damage(program);
  if (rtcb_validate(program, it.slot_count, is_select)) {
    damaged_and_refused++;
  } else {
    damaged_and_run++;
    EXPECT(reads_only_earlier_registers(program)); /* No sanitizer here sees a read of what was never written. */
    call_once(0);
  }
  *program = sound;
}

int main(int argc, char **argv) {
  static const char *const names[] = {
#define OP(name, operands, place) #name,
#include "ops.h"
#undef OP
  };
  EXPECT(argc == 3);
  __sanitizer_set_death_callback(say_seed);
  for (seed = atol(argv[1]); seed < atol(argv[1]) + atol(argv[2]); seed++) {
    start_case((uint64_t)seed);
    install_driver();
    make_kernel();
    for (int i = 0; i < REPAIRS && call_once(1); i++) continue;
    for (int i = 0; i < DAMAGES; i++) call_damaged();
    end_case();
  }
  printf("calls %ld\nlaunches %ld\ndamaged_and_refused %ld\ndamaged_and_run %ld\n", calls, kernels_started,
         damaged_and_refused, damaged_and_run);
  for (int op = 0; op < RTCB_OPS; op++) printf("%s %ld\n", names[op], passed[op]);
  return 0;
}
