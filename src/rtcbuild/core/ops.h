/* The instructions of a launch program. The builder reads this table too.
 *
 * An instruction's position is its code in stored bundles, so only append.
 *
 * Instruction i writes register (number of constants + i) and reads only earlier ones. Control only goes forward.
 * The second column gives the operands:
 *   r  a register             s  an argument slot         i  an immediate        d  a dtype code
 *   j  instructions to skip   k  an index of a key        o  an offset into the parameter buffer
 *   c  a cut: (dimensions before a starred group) * 256 + (dimensions after it)
 * The third says where it may stand: in ANY part before a commit, in a kernel's SELECT program, or in an image's
 * program before (PLAN) or after (RUN) its COMMIT. Nothing before COMMIT has an effect on the GPU.
 * A CHECK passes when its slot holds no array, so that optional arrays need no branch.
 */

OP(ADD, "rr", ANY)
OP(SUBTRACT, "rr", ANY)
OP(MULTIPLY, "rr", ANY)
OP(FLOOR_DIVIDE, "rr", ANY)
OP(MODULO, "rr", ANY)
OP(CEIL_DIVIDE, "rr", ANY)
OP(POWER, "rr", ANY)
OP(SHIFT_LEFT, "rr", ANY)
OP(SHIFT_RIGHT, "rr", ANY)
OP(BIT_AND, "rr", ANY)
OP(BIT_OR, "rr", ANY)
OP(BIT_XOR, "rr", ANY)
OP(MIN, "rr", ANY)
OP(MAX, "rr", ANY)
OP(LESS, "rr", ANY)
OP(LESS_EQUAL, "rr", ANY)
OP(EQUAL, "rr", ANY)
OP(NOT_EQUAL, "rr", ANY)
OP(NEXT_POW2, "r", ANY)
OP(PICK, "rrr", ANY)         /* b if a else c */
OP(SKIP_UNLESS, "rj", ANY)   /* The registers of skipped instructions hold 0. */

OP(IS_KIND, "si", ANY)       /* The immediate is a mask of rtcb_kind bits. */
OP(INTEGER, "s", ANY)        /* 0 for a slot that is absent. */
OP(DTYPE, "s", ANY)          /* -1 for a slot with no array. */
OP(DIMENSION, "si", ANY)     /* A negative index counts from the end. */
OP(PRODUCT, "sc", ANY)
OP(STRIDE, "si", ANY)
OP(GROUP_STRIDE, "sc", ANY)  /* The stride of a starred group; fails if its dimensions have no single one. */
OP(ALIGNED, "sr", ANY)
OP(CONTIGUOUS, "s", ANY)
OP(SM_COUNT, "", ANY)

OP(REQUIRE, "r", ANY)
OP(REQUIRE_EQUAL, "rr", ANY)
OP(CHECK_KIND, "si", ANY)
OP(CHECK_DTYPE, "si", ANY)   /* A mask of dtype codes. */
OP(CHECK_RANK, "sii", ANY)   /* The least and the most. */
OP(CHECK_CONTIGUOUS, "s", ANY)
OP(CHECK_WRITABLE, "s", ANY)
OP(CHECK_GROUPS, "sscc", ANY)  /* Two starred groups have one shape. */
OP(CHECK_APART, "ssi", ANY)    /* With a nonzero immediate the two may also be the very same elements. */

OP(KEY, "kr", SELECT)
OP(EXTENT, "kr", SELECT)

OP(WHEN, "r", PLAN)
OP(NEW_ARRAY, "sdi", PLAN)     /* Starts an array of rank 0 to allocate: an output or, if nonzero, scratch. */
OP(EXTEND, "sr", PLAN)
OP(EXTEND_LIKE, "ssc", PLAN)
OP(STOP_IF_EMPTY, "", PLAN)
OP(GRID, "rrr", PLAN)
OP(BLOCK, "rrr", PLAN)
OP(CLUSTER, "rrr", PLAN)
OP(SHARED, "r", PLAN)
OP(MODE, "i", PLAN)            /* RTCB_COOPERATIVE and RTCB_PDL. */
OP(AUTO_BLOCK, "", PLAN)       /* Picks a block unless there is one, and gives its threads. */
OP(ACTIVE_BLOCKS, "", PLAN)
OP(HAS_BLOCKS, "", PLAN)
OP(PACK_SCALAR, "sdo", PLAN)
OP(PACK_INTEGER, "rdo", PLAN)
OP(PACK_REAL, "rdo", PLAN)     /* The register holds the bits of a double. */
OP(PACK_BYTES, "sio", PLAN)
OP(PACK_LAYOUT, "so", PLAN)
OP(CHECK_FITS_IN, "si", PLAN)  /* The array has at most this many bytes. */
OP(COMMIT, "", PLAN)

OP(ZERO, "s", RUN)
OP(PACK_POINTER, "so", RUN)
OP(PACK_TENSOR_MAP, "soo", RUN)  /* Encodes the rtcb_map_request at the second offset into the first. */
OP(FILL_VARIABLE, "io", RUN)     /* Copies that many bytes of the buffer. The instruction's text is the symbol. */
OP(COPY_TO_VARIABLE, "s", RUN)

/* Format 2 starts here. For these, a register holds the bits of a double. A nonzero immediate lets it underflow. */
OP(REAL, "s", ANY)             /* 0 for a slot that is absent. */
OP(TO_REAL, "r", ANY)
OP(REAL_ADD, "rr", ANY)
OP(REAL_MULTIPLY, "rri", ANY)
OP(REAL_DIVIDE, "rri", ANY)
OP(REAL_LESS, "rr", ANY)
OP(SQRT, "r", ANY)
OP(LOG2, "r", ANY)
OP(EXP2, "ri", ANY)
OP(PACK_RESULT, "rdo", PLAN)   /* As PACK_REAL, but what would become zero is refused. */

OP(ORDER_LIKE, "ss", PLAN)     /* Lays the array that is being planned out with its dimensions in the other's order. */
