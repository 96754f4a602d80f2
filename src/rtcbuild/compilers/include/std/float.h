// Stands in for <float.h>.
#include <cfloat>
