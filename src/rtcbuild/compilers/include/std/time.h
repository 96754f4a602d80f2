// Stands in for <time.h>.
#include <ctime>
