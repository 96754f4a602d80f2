// Stands in for <stdlib.h>.
#include <cstdlib>
