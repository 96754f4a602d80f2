// Stands in for <inttypes.h>.
#include <cinttypes>
