/* What the fuzzer's files share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define ANY_OF(array) (array)[below(COUNT(array))]
#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* fuzz_inputs.c */
void start_case(uint64_t seed);
void end_case(void);
/* Memory that lasts until end_case. It has exactly this size, so the sanitizer sees any byte beyond it. */
void *exactly(size_t bytes);
int below(int limit);
int one_in(int n);
int64_t hostile_integer(void);
void make_value(rtcb_value *slots, int slot);
rtcb_program *make_program(int slot_count, int is_select);
/* Replaces an instruction by another that is valid there. */
void rewrite(rtcb_program *program, int index, int slot_count, int is_select);
void damage(rtcb_program *program);
int reads_only_earlier_registers(const rtcb_program *program);

/* fuzz_driver.c */
extern const rtcb_device fuzz_device;
extern long kernels_started, scratch_held;
extern int capturing;
extern const rtcb_call *current_call;
void install_driver(void);
