// Stands in for <math.h>.
#include <cmath>
