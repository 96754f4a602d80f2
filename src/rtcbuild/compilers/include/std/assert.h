// Stands in for <assert.h>.
#include <cassert>
