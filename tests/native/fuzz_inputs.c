/* Makes programs that are valid but senseless, and arguments at the edges of what can be passed. */
#include <math.h>

#include "fuzz.h"

enum { ANY, SELECT, PLAN, RUN };
static const struct {
  const char *operands;
  int place;
} forms[] = {
#define OP(name, operands, place) {operands, place},
#include "ops.h"
#undef OP
};

static uint64_t state;
static void *owned[1 << 16];
static int owned_count;

void start_case(uint64_t seed) { state = seed * UINT64_C(0xd1342543de82ef95); }

void end_case(void) {
  while (owned_count) free(owned[--owned_count]);
}

void *exactly(size_t bytes) {
  EXPECT(owned_count < COUNT(owned));
  return owned[owned_count++] = malloc(bytes);
}

static uint64_t random_bits(void) {
  uint64_t bits = state += UINT64_C(0x9e3779b97f4a7c15);
  for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
  return bits ^ bits >> 32;
}

int below(int limit) { return limit > 0 ? (int)(random_bits() % (uint64_t)limit) : 0; }
int one_in(int n) { return !below(n); }

int64_t hostile_integer(void) {
  const uint64_t near_power = (UINT64_C(1) << below(64)) + (uint64_t)(below(3) - 1);
  switch (below(8)) {
    case 0: return (int64_t)random_bits();
    case 1: return (int64_t)-near_power;
    case 2: return (int64_t)near_power;
    case 3: return one_in(2) ? INT64_MIN : INT64_MAX;
    case 4: return -below(3);
    default: return below(6);
  }
}

static int32_t hostile_operand(void) {
  static const int32_t edges[] = {INT32_MIN, INT32_MAX, -1, RTCB_DTYPES, RTCB_MAX_KEYS, RTCB_MAX_SLOTS, 256 * 256};
  return one_in(3) ? ANY_OF(edges) : (int32_t)hostile_integer();
}

static double hostile_real(void) {
  static const double edges[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 5e-324, 448, 464, 65520, 3.4028236e38};
  return one_in(2) ? ANY_OF(edges) : ldexp((double)hostile_integer(), below(2200) - 1150);
}

static int make_array(rtcb_value *value, uint64_t address) {
  const int rank = below(one_in(6) ? RTCB_MAX_RANK + 3 : one_in(4) ? 13 : 5), wild = one_in(3);
  int64_t *shape = exactly(rank * sizeof *shape), *strides = one_in(3) ? NULL : exactly(rank * sizeof *strides);
  const int scattered = one_in(3);
  uint64_t step = 1;
  for (int i = rank - 1; i >= 0; i--) {
    shape[i] = wild && one_in(rank) ? hostile_integer() : rank > 12 && !one_in(4) ? 1 : 1 + below(4);
    if (!strides) continue;
    if (one_in(scattered ? 1 : 4)) step *= (uint64_t)(below(6) - 2);
    strides[i] = shape[i] == 1 || (wild && one_in(rank)) ? hostile_integer() : (int64_t)step;
    step *= (uint64_t)shape[i];
  }
  if (!rtcb_set_array(value, address, one_in(50) ? hostile_operand() : below(RTCB_DTYPES), rank, shape, strides)) return 0;
  if (one_in(8)) value->flags |= RTCB_READ_ONLY;
  return 1;
}

/* Sets only what a host must set, so that a read of anything else gets rubbish. */
void make_value(rtcb_value *slots, int slot) {
  rtcb_value *value = &slots[slot];
  const rtcb_value *earlier = &slots[below(slot)];
  if (slot && earlier->kind == RTCB_ARRAY && one_in(4)) {
    *value = *earlier;
    value->address += (uint64_t)(below(3) * below(40));
  } else if (one_in(2)) {
    while (!make_array(value, one_in(4) ? (uint64_t)hostile_integer() : 4096 + (uint64_t)below(256))) continue;
  } else {
    switch (value->kind = (uint16_t)(1 << below(9))) {
      case RTCB_ARRAY: value->kind = RTCB_INTEGER; /* fall through */
      case RTCB_INTEGER: value->integer = hostile_integer(); break;
      case RTCB_UNSIGNED: value->integer = hostile_integer() | INT64_MIN; break;
      case RTCB_COMPLEX: value->imaginary = hostile_real(); /* fall through */
      case RTCB_HUGE: case RTCB_REAL: value->real = hostile_real(); break;
      case RTCB_BYTES:
        value->count = below(4);
        value->address = (uintptr_t)memset(exactly((size_t)value->count), 7, (size_t)value->count);
    }
  }
}

/* It starts with its own number, which tells the fuzzer what failed. */
static const char *make_text(int number, int registers, int slot_count) {
  static const char *const scraps[] = {"{", "}", "{r", "{r1", "{r-1}", "{v99999999999999999999}", "%s%n", "{e0}", "\xc3\xa9"};
  char text[4096];
  int length = sprintf(text, "#%d ", number);
  for (int pieces = one_in(40) ? 150 : below(4); pieces; pieces--) {
    length += one_in(3)   ? sprintf(text + length, "%s", ANY_OF(scraps))
              : one_in(3) ? sprintf(text + length, "{r%d}", below(registers + 2))
                          : sprintf(text + length, "{%c%d}", "vdstx"[below(5)], below(slot_count + 2));
  }
  return strcpy(exactly((size_t)length + 1), text);
}

static int commit_of(const rtcb_program *program) {
  int commit = 0;
  while (commit < program->length && program->code[commit].op != RTCB_OP_COMMIT) commit++;
  return commit;
}

int reads_only_earlier_registers(const rtcb_program *program) {
  for (int index = 0; index < program->length; index++) {
    const rtcb_instruction *at = &program->code[index];
    const int32_t operands[] = {at->a, at->b, at->c, at->d};
    for (int i = 0; forms[at->op].operands[i]; i++) {
      if (forms[at->op].operands[i] == 'r' && operands[i] >= program->constant_count + index) return 0;
    }
  }
  return 1;
}

/* Half of all offsets are as near to the end as the validator allows, which `rewrite` finds by asking it. */
static int32_t make_operand(const rtcb_program *program, char form, int index, int slot_count) {
  switch (form) {
    case 'r': return below(one_in(2) ? program->constant_count : program->constant_count + index);
    case 's': return below(slot_count);
    case 'd': return below(RTCB_DTYPES);
    case 'j': return below(one_in(4) ? commit_of(program) - index : 2);
    case 'k': return below(RTCB_MAX_KEYS);
    case 'c': return one_in(8) ? below(256 * 256) : below(3) * 256 + below(3);
    case 'o': return one_in(2) ? below(program->buffer_bytes) : program->buffer_bytes - (1 << below(5)) + below(2);
    default: return one_in(3) ? hostile_operand() : below(4);
  }
}

static void invent(rtcb_program *program, int index, int slot_count, int is_select) {
  rtcb_instruction *at = (rtcb_instruction *)&program->code[index];
  const int part = is_select ? SELECT : index < commit_of(program) ? PLAN : RUN;
  const int place = part != RUN && one_in(2) ? ANY : part;
  int op;
  do op = below(RTCB_OPS);
  while (forms[op].place != place || op == RTCB_OP_COMMIT);
  /* Left to chance, an array would seldom be extended right after it is made. */
  const int planning = part == PLAN && index && at[-1].op >= RTCB_OP_NEW_ARRAY && at[-1].op <= RTCB_OP_EXTEND_LIKE;
  const int extends = planning && !one_in(program->length);
  if (extends) op = one_in(2) ? RTCB_OP_EXTEND : RTCB_OP_EXTEND_LIKE;
  if (extends && one_in(4)) op = RTCB_OP_NEW_ARRAY;
  int32_t operands[4] = {hostile_operand(), hostile_operand(), hostile_operand(), hostile_operand()};
  for (int i = 0; forms[op].operands[i]; i++) operands[i] = make_operand(program, forms[op].operands[i], index, slot_count);
  if (extends && op != RTCB_OP_NEW_ARRAY) operands[0] = at[-1].a;
  if (op >= RTCB_OP_GRID && op <= RTCB_OP_CLUSTER && !one_in(4)) operands[0] = below(3), operands[1] = operands[2] = 0;
  *at = (rtcb_instruction){op, operands[0], operands[1], operands[2], operands[3], index % program->text_count};
}

void rewrite(rtcb_program *program, int index, int slot_count, int is_select) {
  for (int tries = 0; tries < 100; tries++) {
    invent(program, index, slot_count, is_select);
    if (!rtcb_validate(program, slot_count, is_select)) return;
  }
  EXPECT(!"the validator refuses everything");
}

rtcb_program *make_program(int slot_count, int is_select) {
  static const int sizes[] = {1, 8, 300, 1024, 4096, 4097, RTCB_MAX_BUFFER};
  const int length = one_in(200) ? 300 : 3 + below(24);
  const int constant_count = one_in(100) ? RTCB_MAX_REGISTERS - length : 3 + below(6);
  const int parameter_count = one_in(100) ? RTCB_MAX_PARAMETERS : below(4), buffer_bytes = ANY_OF(sizes);
  int64_t *constants = exactly(constant_count * sizeof *constants);
  rtcb_instruction *code = exactly(length * sizeof *code);
  const char **texts = exactly(length * sizeof *texts);
  int32_t *parameters = exactly(parameter_count * sizeof *parameters);
  for (int i = 0; i < constant_count; i++) constants[i] = i == 0 ? 1 : i < 3 ? 1 << below(6) : hostile_integer();
  for (int i = 0; i < parameter_count; i++) parameters[i] = below(buffer_bytes);
  for (int i = 0; i < length; i++) {
    code[i] = (rtcb_instruction){.op = RTCB_OP_SM_COUNT};
    texts[i] = make_text(i, constant_count + i, slot_count);
  }
  const int commit = is_select ? length : length - 1 - below(length / 3);
  for (int i = commit; i < length; i++) code[i].op = i == commit ? RTCB_OP_COMMIT : RTCB_OP_FILL_VARIABLE;
  rtcb_program *program = exactly(sizeof *program);
  *program = (rtcb_program){constants, code, texts, parameters, constant_count, length, length, parameter_count, buffer_bytes};
  const int sized = !is_select && !one_in(8);
  if (sized) code[0] = (rtcb_instruction){.op = RTCB_OP_GRID, .a = 1}, code[1] = (rtcb_instruction){.op = RTCB_OP_BLOCK, .a = 2};
  for (int i = sized ? 2 : 0; i < length; i++) {
    if (i != commit) rewrite(program, i, slot_count, is_select);
  }
  /* A tensor map with a sound rank needs a request that some instruction has staged. */
  for (int i = commit + 1; i < length && commit > 2; i++) {
    if (code[i].op != RTCB_OP_PACK_TENSOR_MAP) continue;
    const int32_t rank = code[i].c + (int32_t)offsetof(rtcb_map_request, rank);
    code[commit - 1] = (rtcb_instruction){RTCB_OP_PACK_INTEGER, below(3), RTCB_INT64, rank, 0, commit - 1};
    code[commit - 2] = (rtcb_instruction){RTCB_OP_PACK_INTEGER, 0, RTCB_INT64, code[i].c + 8 * below(2), 0, commit - 2};
  }
  return program;
}

/* The lengths of a program's tables come from the tables themselves, so damage can only shorten them. */
void damage(rtcb_program *program) {
  int32_t *words = (int32_t *)&program->code[below(program->length)];
  int32_t *counts[] = {&program->constant_count, &program->length, &program->text_count, &program->parameter_count};
  int32_t *word = &words[below(6)], *count = ANY_OF(counts);
  switch (below(8)) {
    case 0: *count -= 1 + below(*count + 1); break;
    case 1: program->buffer_bytes = one_in(2) ? hostile_operand() : program->buffer_bytes + below(3) - 1; break;
    case 2: if (program->parameter_count) *(int32_t *)program->parameters = hostile_operand(); break;
    case 3: words[0] = below(RTCB_OPS + 1); break;
    case 4: *word = hostile_operand(); break;
    default: *word = (int32_t)((uint32_t)*word + (uint32_t)below(9) - 4);
  }
}
