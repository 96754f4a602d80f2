/* Reads a launch program, and checks it once so that the interpreter need not. */
#include <string.h>

#include "bundle.h"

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
    const int is_in_place = forms[op].place == part || (forms[op].place == ANY && part != RUN);
    if (!is_in_place) return "an instruction is out of place";
    const char *fault = check_operands(program, i, slot_count, commit);
    if (fault) return fault;
  }
  return NULL;
}

/* What is out of range becomes a value that no check lets through. */
static int32_t narrowed(const rtcb_json *number) {
  const int fits = number->type == RTCB_JSON_INTEGER && number->integer >= INT32_MIN && number->integer <= INT32_MAX;
  return fits ? (int32_t)number->integer : INT32_MIN;
}

/* A program is [constants, instructions, messages, parameter offsets, buffer bytes], and an instruction is
 * [code, message, operands...]. */
static int has_shape_of_program(const rtcb_json *stored) {
  const rtcb_json *code = rtcb_item(stored, 1);
  if (!rtcb_is_list_of(code, RTCB_JSON_LIST)) return 0;
  for (size_t i = 0; i < code->length; i++) {
    const rtcb_json *words = &code->items[i];
    if (words->length < 2 || words->length > 6 || !rtcb_is_list_of(words, RTCB_JSON_INTEGER)) return 0;
  }
  return rtcb_is_list_of(rtcb_item(stored, 0), RTCB_JSON_INTEGER) &&
         rtcb_is_list_of(rtcb_item(stored, 2), RTCB_JSON_STRING) &&
         rtcb_is_list_of(rtcb_item(stored, 3), RTCB_JSON_INTEGER);
}

/* The program's messages point into the text that `stored` was parsed from. */
static rtcb_status decode_program(const rtcb_json *stored, rtcb_arena *arena, rtcb_program *program) {
  const rtcb_json *constants = rtcb_item(stored, 0), *code = rtcb_item(stored, 1);
  const rtcb_json *texts = rtcb_item(stored, 2), *parameters = rtcb_item(stored, 3);
  int64_t *numbers = rtcb_allocate(arena, constants->length, sizeof *numbers);
  rtcb_instruction *instructions = rtcb_allocate(arena, code->length, sizeof *instructions);
  const char **messages = rtcb_allocate(arena, texts->length, sizeof *messages);
  int32_t *offsets = rtcb_allocate(arena, parameters->length, sizeof *offsets);
  if (!numbers || !instructions || !messages || !offsets) return RTCB_BAD_BUNDLE;
  for (size_t i = 0; i < constants->length; i++) numbers[i] = constants->items[i].integer;
  for (size_t i = 0; i < texts->length; i++) messages[i] = texts->items[i].text;
  for (size_t i = 0; i < parameters->length; i++) offsets[i] = narrowed(&parameters->items[i]);
  for (size_t i = 0; i < code->length; i++) {
    int32_t words[6] = {0};
    for (size_t j = 0; j < code->items[i].length; j++) words[j] = narrowed(&code->items[i].items[j]);
    instructions[i] = (rtcb_instruction){words[0], words[2], words[3], words[4], words[5], words[1]};
  }
  *program = (rtcb_program){numbers, instructions, messages, offsets, (int32_t)constants->length, (int32_t)code->length,
                            (int32_t)texts->length, (int32_t)parameters->length, narrowed(rtcb_item(stored, 4))};
  return RTCB_OK;
}

/* Many images share a program, which is known by where its text lies. It is valid only for that many slots. */
typedef struct { const rtcb_json *text; int slot_count, is_select; } program_key;

static rtcb_status make_program(rtcbuild_bundle *bundle, rtcb_arena *arena, const void *key, void **value) {
  const program_key *wanted = key;
  const size_t size = wanted->text->length;
  rtcb_program *program = *value = rtcb_allocate(arena, 1, sizeof *program);
  char *text = rtcb_allocate(arena, size + 1, 1);
  rtcb_arena temporary = {NULL};
  const rtcb_json *stored;
  (void)bundle;
  if (!program || !text) return RTCB_BAD_BUNDLE;
  rtcb_status status = rtcb_parse_json(&temporary, memcpy(text, wanted->text->text, size), size, &stored);
  if (!status && !has_shape_of_program(stored)) status = rtcb_fail(RTCB_BAD_BUNDLE, "it is not a program");
  if (!status) status = decode_program(stored, arena, program);
  rtcb_free_arena(&temporary);
  const char *fault = status ? NULL : rtcb_validate(program, wanted->slot_count, wanted->is_select);
  return fault ? rtcb_fail(RTCB_BAD_BUNDLE, "%s", fault) : status;
}

rtcb_status rtcb_read_program(const rtcbuild_kernel *kernel, const rtcb_json *text, int is_select,
                              const rtcb_program **program) {
  const program_key key = {text, kernel->slot_count, is_select};
  if (text->type != RTCB_JSON_STRING) return RTCB_MALFORMED(kernel, "a launch program");
  if (!rtcb_remember(kernel->bundle, make_program, &key, sizeof key, program)) return RTCB_OK;
  rtcb_add("); build the bundle again");
  return rtcb_wrap(RTCB_BAD_BUNDLE, "the launch program of '%s' is malformed (", kernel->name);
}
