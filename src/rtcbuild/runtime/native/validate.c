/* Checks a program once, when it is loaded, so that the interpreter need not. */
#include "core.h"

enum { ANY, SELECT, PLAN, RUN };

static const struct {
  const char *operands;
  int place;
} forms[RTCB_OPS] = {
#define OP(name, operands, place) {operands, place},
#include "ops.h"
#undef OP
};

/* How many bytes of the buffer the instruction uses from its operand number `operand`. */
static int64_t bytes_used(const rtcb_instruction *instruction, int operand) {
  switch (instruction->op) {
    case RTCB_OP_PACK_BYTES: return instruction->b;
    case RTCB_OP_FILL_VARIABLE: return instruction->a;
    case RTCB_OP_PACK_LAYOUT: return sizeof(rtcb_layout);
    case RTCB_OP_PACK_POINTER: return sizeof(uint64_t);
    case RTCB_OP_PACK_TENSOR_MAP: return operand == 1 ? RTCB_TENSOR_MAP_BYTES : sizeof(rtcb_map_request);
    default: return rtcb_dtype_sizes[instruction->b];
  }
}

static const char *check_operands(const rtcb_program *program, int index, int slot_count, int end_of_part) {
  const rtcb_instruction *instruction = &program->code[index];
  const int32_t operands[] = {instruction->a, instruction->b, instruction->c, instruction->d};
  const char *form = forms[instruction->op].operands;
  for (int i = 0; form[i]; i++) {
    int64_t limit;
    switch (form[i]) {
      case 'i': continue;
      case 'r': limit = program->constant_count + index; break;
      case 's': limit = slot_count; break;
      case 'd': limit = RTCB_DTYPES; break;
      case 'j': limit = end_of_part - index; break;
      case 'k': limit = RTCB_MAX_KEYS; break;
      case 'c': limit = 256 * 256; break;
      default: limit = bytes_used(instruction, i) < 0 ? 0 : program->buffer_bytes - bytes_used(instruction, i) + 1;
    }
    if (operands[i] < 0 || operands[i] >= limit) return "an operand is out of range";
  }
  return instruction->text >= 0 && instruction->text < program->text_count ? NULL : "an instruction has no message";
}

const char *rtcb_validate(const rtcb_program *program, int slot_count, int is_select) {
  if (slot_count < 0 || slot_count > RTCB_MAX_SLOTS) return "it has too many arguments";
  if (program->constant_count < 0 || program->length < 0 ||
      program->constant_count > RTCB_MAX_REGISTERS - program->length) {
    return "it is too long";
  }
  if (program->parameter_count < 0 || program->parameter_count > RTCB_MAX_PARAMETERS || program->buffer_bytes < 0 ||
      program->buffer_bytes > RTCB_MAX_BUFFER) {
    return "its parameters are too large";
  }
  for (int i = 0; i < program->parameter_count; i++) {
    if (program->parameters[i] < 0 || program->parameters[i] >= program->buffer_bytes) {
      return "a parameter lies outside the buffer";
    }
  }
  int commit = 0;
  while (commit < program->length && program->code[commit].op != RTCB_OP_COMMIT) commit++;
  if (!is_select && commit == program->length) return "it never commits";
  for (int i = 0; i < program->length; i++) {
    const int op = program->code[i].op, part = is_select ? SELECT : i <= commit ? PLAN : RUN;
    if (op < 0 || op >= RTCB_OPS) return "it has an instruction that this version does not know; upgrade rtcbuild";
    if (forms[op].place == ANY ? part == RUN : forms[op].place != part) return "an instruction is out of place";
    const char *fault = check_operands(program, i, slot_count, commit);
    if (fault) return fault;
  }
  return NULL;
}
