// Stands in for <string.h>.
#include <cstring>
