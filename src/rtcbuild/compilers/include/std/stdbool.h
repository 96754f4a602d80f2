// Stands in for <stdbool.h>, which has nothing to add in C++.
