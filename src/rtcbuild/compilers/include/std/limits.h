// Stands in for <limits.h>.
#include <climits>
