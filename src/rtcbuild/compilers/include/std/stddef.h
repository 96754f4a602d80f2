// Stands in for <stddef.h>.
#include <cstddef>
