// Stands in for <stdio.h>.
#include <cstdio>
