// Stands in for <stdint.h>.
#include <cstdint>
